"""Finds repeated tasks in desktop events, with no rules or word lists. Each module is one stage:

1. `actions` gives the same number to events that do the same thing, with `patterns` and `slots`.
2. `segmentation` cuts the sequence of those numbers into the instances of tasks, with `cores` and `extension`.
3. `fitting` finds the starts and ends whose instances come closest to those, and `actions` writes them as a rule.
4. `suggestions` counts each rule's instances in all stored events.
"""
