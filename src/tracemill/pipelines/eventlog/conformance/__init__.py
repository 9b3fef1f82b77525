"""Holds the cases of an event log against a process model, which is a BPMN or a PNML file."""
