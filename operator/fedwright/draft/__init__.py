"""Drafting a spec from what is in the sites' folders."""
