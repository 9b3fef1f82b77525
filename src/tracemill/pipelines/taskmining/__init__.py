"""Turns desktop activity into labels, tasks, business events and working time.

`admission` checks events and applies privacy, `sessions` stores them in whole sessions, and `batch` derives
everything else from those. `processing` is one run through the three.
"""
