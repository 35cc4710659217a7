"""Dealing patients into training, validation and test, and keeping them there."""
