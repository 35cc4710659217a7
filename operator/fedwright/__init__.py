"""Train one medical image classifier across hospitals while every image stays home."""

__version__ = "0.1.0"
