"""Questions to a published workload, as the pages ask them. Times are seconds since 1970."""
