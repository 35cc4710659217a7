"""Specs that the rules for secure aggregation refuse and accept."""

BAD = []
GOOD = []
