"""Stored models: the registry of versions, the gate before its pointer, and starting from any of them."""
