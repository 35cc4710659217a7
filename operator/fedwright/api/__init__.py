"""Typed specs and status: the one source of the CRDs, validation and the reference page."""
