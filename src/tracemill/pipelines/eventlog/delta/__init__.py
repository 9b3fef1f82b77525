"""Brings a published log up to date by ordering only the cases whose rows changed. Each module is one stage:

1. `baseline` compares the inputs' files with those that the last build read.
2. `changes` finds the changed cases in those files or, for queries, by their `fingerprints`.
3. The build orders the events of these cases, as it would those of a whole log.
4. `merging` puts them together with the other cases, and the build summarizes the result.
"""
