"""Pods and Jobs, as the hub and a hospital both make and read them."""
