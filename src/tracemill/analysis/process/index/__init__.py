"""A log's variants and times as arrays in memory, from which filtered summaries need no scan, join or window."""
