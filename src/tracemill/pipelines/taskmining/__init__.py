"""Turns desktop activity into labels, tasks, business events and working time.

`screening` checks events, `admission` makes them private, `sessions` stores them in whole sessions, and `batch`
derives everything else from those. `processing` is one run through them all.
"""
