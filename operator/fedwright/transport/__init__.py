"""Flower messages over one mutual-TLS gRPC stream per site."""
