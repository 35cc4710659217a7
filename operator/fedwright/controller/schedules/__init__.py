"""Recurring retraining."""
