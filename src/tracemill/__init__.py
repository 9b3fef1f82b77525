"""tracemill: what you see is always one complete, successful run."""
