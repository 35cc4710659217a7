"""Specs that the rules for sites in other clusters refuse and accept."""

BAD = []
GOOD = []
