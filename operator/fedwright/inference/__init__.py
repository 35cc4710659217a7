"""Using a stored model."""
