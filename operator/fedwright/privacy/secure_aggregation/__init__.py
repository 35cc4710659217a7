"""Masks that hide each site's update, and cancel in the sum."""
