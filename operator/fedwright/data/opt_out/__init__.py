"""Leaving out the patients who have opted out."""
