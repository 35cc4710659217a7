"""What a hospital decides about a request, apart from where the request is kept."""
