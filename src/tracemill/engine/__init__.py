"""Runs jobs, which are functions from files to files, in this process or on a Dask cluster."""
