"""Specs that the rules for where pods run refuse and accept."""

BAD = []
GOOD = []
