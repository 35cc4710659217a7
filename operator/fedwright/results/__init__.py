"""Counts, metrics and the report."""
