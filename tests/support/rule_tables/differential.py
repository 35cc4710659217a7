"""Specs that the rules for differential privacy refuse and accept."""

BAD = []
GOOD = []
