"""A finished experiment's files on the user's machine: fetching them, and rebuilding the report."""
