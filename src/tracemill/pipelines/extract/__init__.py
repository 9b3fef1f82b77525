"""Copies tables and files from a source, whole or by delta."""
