"""What a task consists of, how far it can be automated, and what that would save.

`assessment.assess` is the entry point. It samples the task's `instances`, describes their `places` without what people
entered, reads them as `steps`, compares those in a `profile`, and projects the time to a year in `savings`.
In this package, a run is one instance of a task, not a run of a pipeline.
"""
