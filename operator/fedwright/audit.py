"""A hospital's audit log."""
