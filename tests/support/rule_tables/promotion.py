"""Specs that the rules for warm starts and the promotion gate refuse and accept."""

BAD = []
GOOD = []
