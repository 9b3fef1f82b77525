-- The part of Automic's schema that tracemill reads, with the vendor's indexes on it. FH's and FE's columns are guesses.
create table AH (
    AH_Idnr integer primary key, AH_Client smallint, AH_OH_Idnr integer, AH_Name varchar(200), AH_OType varchar(8),
    AH_Status integer, AH_ParentPrc integer, AH_AJPP_Lnr smallint, AH_RefNr integer,
    AH_TimeStamp1 timestamp, AH_TimeStamp2 timestamp, AH_TimeStamp4 timestamp
);
create index NK_AH_Date1 on AH (AH_Client, AH_TimeStamp1, AH_OType, AH_Idnr);
create index NK_AH_Date2 on AH (AH_Client, AH_TimeStamp2, AH_OType, AH_Idnr);
create index NK_AH_Date4_1 on AH (AH_Client, AH_TimeStamp4, AH_Idnr);
create index NK_AH_ParentPrc on AH (AH_ParentPrc, AH_Idnr);
create index NK_AH_RefNr on AH (AH_RefNr, AH_Idnr);

create table EH (
    EH_AH_Idnr integer primary key, EH_Client smallint, EH_OH_Idnr integer, EH_Name varchar(200), EH_OType varchar(8),
    EH_Status integer, EH_ParentPrc integer, EH_EJPP_Lnr smallint, EH_RefNr integer,
    EH_ActivationTime timestamp, EH_StartTime timestamp, EH_EndTime timestamp,
    EH_Ert integer, EH_Mrt integer, EH_Srt integer
);
create table OH (
    OH_Idnr integer primary key, OH_Client smallint, OH_Name varchar(200), OH_OType varchar(8), OH_DeleteFlag smallint,
    OH_Ert integer, OH_MrtMethod integer, OH_Mrt integer, OH_Srt integer, OH_MrtErt integer, OH_SrtErt integer
);
create table JPP (
    JPP_OH_Idnr integer, JPP_Lnr smallint, JPP_OType varchar(8), JPP_Object varchar(200), JPP_Active smallint,
    JPP_ParentObject varchar(200), JPP_ExtWhen varchar(30), JPP_ExtSLTType smallint, JPP_ExtSLTWithin integer,
    primary key (JPP_OH_Idnr, JPP_Lnr)
);
create table JPPA (
    JPPA_OH_Idnr integer, JPPA_JPP_Lnr smallint, JPPA_Lnr smallint, JPPA_PreLnr smallint, JPPA_When varchar(30),
    primary key (JPPA_OH_Idnr, JPPA_JPP_Lnr, JPPA_Lnr)
);
create table EJPPA (
    EJPPA_AH_Idnr integer, EJPPA_EJPP_Lnr smallint, EJPPA_Lnr smallint, EJPPA_PreLnr smallint, EJPPA_When varchar(30),
    primary key (EJPPA_AH_Idnr, EJPPA_EJPP_Lnr, EJPPA_Lnr)
);
create table AJPPA (
    AJPPA_AH_Idnr integer, AJPPA_AJPP_Lnr smallint, AJPPA_Lnr smallint, AJPPA_PreLnr smallint, AJPPA_When varchar(30),
    primary key (AJPPA_AH_Idnr, AJPPA_AJPP_Lnr, AJPPA_Lnr)
);
create table FH (FH_Idnr integer primary key, FH_Client smallint);
create table FE (
    FE_FH_Idnr integer, FE_Idnr integer, FE_ParentPrc integer, FE_Name varchar(200), FE_OType varchar(8),
    FE_Status integer, FE_StartTime timestamp, FE_EndTime timestamp, primary key (FE_FH_Idnr, FE_Idnr)
);
