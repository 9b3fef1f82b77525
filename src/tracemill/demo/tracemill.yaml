# Purchase-to-pay at a made-up company. erp.db holds generated rows in SAP's table layouts, and recordings/
# holds four weeks of the clerks' desktops.
# This is an ordinary project: edit this file, then `tracemill run`.
#
# Three things to find:
#   tracemill sql "select plant, median(wait_seconds) / 3600 as hours from p2p.events join p2p.cases using (case_id) where activity = 'Release order' group by all"
#   tracemill sql "select vendor, count(*) as blocks from p2p.events join p2p.cases using (case_id) where activity = 'Block payment' group by all order by 2 desc limit 5"
#   tracemill sql "select activities, case_count, median(duration_seconds) as seconds from booking.cases join booking.variants using (variant_id) group by all order by 3 desc"
version: 1
name: demo
timezone: Europe/Berlin  # SAP stores local times

sources:
  sap: {type: sql, url: "sqlite:///erp.db"}
  automic: {type: sql, url: "sqlite:///automic.db"}
  recorder: {type: files, path: recordings}

pipelines:
  erp:
    type: extract
    source: sap
    tables:
      # After the first run, a table with a cursor is read only from where the last run stopped, less the lookback.
      # Rows are merged by their primary key. `pseudonymize` stores a keyed hash in place of a user's name.
      CDHDR: {cursor: [[UDATE, UTIME]], lookback: 1d, pseudonymize: [USERNAME]}  # change documents
      EKBE: {cursor: [[CPUDT, CPUTM]], lookback: 1d, pseudonymize: [ERNAM]}      # order history
      RBKP: {cursor: [[CPUDT, CPUTM]], lookback: 1d, pseudonymize: [USNAM]}      # invoices
      BKPF: {cursor: [[CPUDT, CPUTM]], lookback: 1d, pseudonymize: [USNAM]}      # accounting documents
      EKPO: {cursor: [AEDAT], lookback: 1d}                                      # order items

      # These have no date, and are read along with their parents.
      CDPOS:  # changed fields
        parent: {table: CDHDR, by: {MANDANT: MANDANT, OBJECTCLAS: OBJECTCLAS, OBJECTID: OBJECTID, CHANGENR: CHANGENR}}
      RSEG:   # invoice items
        parent: {table: RBKP, by: {MANDT: MANDT, BELNR: BELNR, GJAHR: GJAHR}}

      # No cursor here would see every change, so each run replaces these.
      EKKO: {where: "BSTYP = 'F'", pseudonymize: [ERNAM]}  # orders: AEDAT is the day of creation, and a release leaves it
      EBAN: {pseudonymize: [ERNAM]}                        # requisitions: they get their order's number later
      BSEG: {}                                             # accounting lines: a payment alters old ones
      LFA1: {}                                             # vendors
      TCURX: {}                                            # currencies that do not have two decimals

  desktop:
    type: taskmining
    source: recorder
    from: "*.csv"
    # Outlook, Excel, SAP GUI and other common applications are labelled without rules. These come before the built-in ones.
    labels:
      - {application: Online banking, when: {URL: {contains: bank.example}}}
      - {screen: Invoice mail, when: {Application: Outlook, ActiveWindow: {starts_with: Invoice for order}}}
      - {screen: Query to buyer, when: {Application: Outlook, ActiveWindow: {starts_with: "FW: Invoice"}}}
      - {screen: Invoice scan, when: {Application: Acrobat}}
      - {screen: Enter invoice, when: {Application: SAP GUI, ActiveWindow: {starts_with: Enter Incoming Invoice}}}
      - {screen: Price list, when: {Application: Excel, ActiveWindow: {starts_with: Agreed prices}}}
      - {screen: Invoice register, when: {Application: Excel, ActiveWindow: {starts_with: Invoice register}}}
    productive: [SAP GUI, Outlook, Excel, Word, Acrobat, Teams, Online banking]
    tasks:
      Book invoice:
        description: From opening the vendor's mail to posting the invoice in SAP
        start: {Screen: Invoice mail}
        end: {Screen: Enter invoice, EventType: Left click, TargetElementName: Post}
        max_gap: 10m  # after a longer break, the attempt counts as abandoned
    business_events:
      Review invoice:
        when: {Screen: Invoice mail, EventType: Active window changed}
        attributes:
          order: {from: ActiveWindow, pattern: 'order (\d+)'}
          item: {from: ActiveWindow, pattern: 'item (\d+)'}

  # A case is one attempt to book an invoice, and its events are the screens that it passed through.
  booking:
    type: eventlog
    events:
      - table: desktop.Task_Steps
        case: InstanceId
        activity: Step
        start: StartUTC
        time: EndUTC
        order: Seq
        where: Task = 'Book invoice'

  # A case is an order item.
  p2p:
    type: eventlog
    events:
      - table: erp.EBAN
        case: [EBELN, EBELP]
        activity: {value: Create requisition}
        time: BADAT
        resource: ERNAM
        where: EBELN <> ''

      # A change to an order's header counts for each of its items.
      - sql: |
          select item.EBELN || '/' || item.EBELP as case_id,
                 case FNAME when 'KEY' then 'Create order'
                            when 'FRGKE' then 'Release order'
                            when 'NETPR' then 'Change price'
                            when 'MENGE' then 'Change quantity'
                            when 'LOEKZ' then 'Delete item' end as activity,
                 UDATE as time, UTIME as clock, USERNAME as resource
          from erp.CDHDR
          join erp.CDPOS using (MANDANT, OBJECTCLAS, OBJECTID, CHANGENR)
          join erp.EKPO item on item.MANDT = MANDANT and item.EBELN = OBJECTID
          where OBJECTCLAS = 'EINKBELEG' and activity is not null
            and (TABNAME = 'EKKO' or TABKEY = item.MANDT || item.EBELN || item.EBELP)

      - table: erp.EKBE
        case: [EBELN, EBELP]
        activity: {value: Receive goods}
        time: [CPUDT, CPUTM]
        resource: ERNAM
        where: VGABE = '1' and SHKZG = 'S'

      - table: erp.EKBE
        case: [EBELN, EBELP]
        activity: {value: Reverse goods receipt}
        time: [CPUDT, CPUTM]
        resource: ERNAM
        where: VGABE = '1' and SHKZG = 'H'

      - sql: |
          select EBELN || '/' || EBELP as case_id, 'Post invoice' as activity,
                 CPUDT as time, CPUTM as clock, USNAM as resource
          from erp.RBKP join erp.RSEG using (MANDT, BELNR, GJAHR)

      # Blocks and payments belong to the invoice's accounting document, whose AWKEY names the invoice.
      - sql: |
          select EBELN || '/' || EBELP as case_id,
                 if(VALUE_NEW = '', 'Remove payment block', 'Block payment') as activity,
                 UDATE as time, UTIME as clock, USERNAME as resource
          from erp.CDHDR
          join erp.CDPOS using (MANDANT, OBJECTCLAS, OBJECTID, CHANGENR)
          join erp.BKPF entry on OBJECTID = entry.MANDT || entry.BUKRS || entry.BELNR || entry.GJAHR
          join erp.RSEG item on item.MANDT = entry.MANDT and item.BELNR || item.GJAHR = entry.AWKEY
          where OBJECTCLAS = 'BELEG' and FNAME = 'ZLSPR' and entry.AWTYP = 'RMRP'

      - sql: |
          select EBELN || '/' || EBELP as case_id, 'Pay invoice' as activity,
                 payment.CPUDT as time, payment.CPUTM as clock, payment.USNAM as resource
          from erp.BKPF entry
          join erp.BSEG line using (MANDT, BUKRS, BELNR, GJAHR)
          join erp.RSEG item on item.MANDT = entry.MANDT and item.BELNR || item.GJAHR = entry.AWKEY
          join erp.BKPF payment on payment.MANDT = line.MANDT and payment.BUKRS = line.BUKRS
                               and payment.BELNR = line.AUGBL and payment.BUDAT = line.AUGDT
          where entry.AWTYP = 'RMRP' and line.KOART = 'K'

      # SAP keeps no record of this step. The order's number in a window's title ties it to the case.
      - sql: |
          select purchase.Value || '/' || lpad(item.Value, 5, '0') as case_id, event.Name as activity,
                 TimestampUTC as time
          from desktop.Business_Event_Instances
          join desktop.Business_Events event using (BusinessEventId)
          join (from desktop.Business_Event_Object_Attributes where Name = 'order') purchase using (InstanceId)
          join (from desktop.Business_Event_Object_Attributes where Name = 'item') item using (InstanceId)

    case_attributes:
      # The amount is in euros. SAP stores every currency with two decimals, and TCURX says where the point belongs.
      - sql: |
          select EBELN || '/' || EBELP as case_id, NAME1 as vendor, WERKS as plant,
                 (NETWR * 10 ** (2 - coalesce(CURRDEC, 2)) * WKURS)::decimal(13, 2) as amount
          from erp.EKPO
          join erp.EKKO using (MANDT, EBELN)
          join erp.LFA1 using (MANDT, LIFNR)
          left join erp.TCURX on CURRKEY = WAERS

  # The nightly batch that plans, posts and pays all this. automic.db holds generated rows in Automic's table layouts.
  # One night missed its deadlines. To see what delayed it:
  #   tracemill sql "select name, con.status, con.started_at, con.ended_at from batch.con join batch.deadlines using (workflow, workflow_run) where state = 'missed' and role = 'single' order by 3"
  batch:
    type: workload
    source: automic
    system: automic
    clients: [100]
    deadlines: {PURCHASING: "04:00", WAREHOUSE: "06:00"}

  # A case is a workflow's run, and an event an attempt of one of its tasks.
  nights:
    type: eventlog
    events:
      - table: batch.con
        case: [workflow, workflow_run]
        activity: name
        start: started_at
        time: ended_at
        attributes: [status, attempt]
        where: role = 'single' and ended_at is not null
