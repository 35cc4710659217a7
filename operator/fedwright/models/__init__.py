"""Networks, one family a file. `fedwright.api.catalog` is their registry."""
