"""Decoded images on the state volume."""
