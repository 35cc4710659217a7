"""The CRDs and the reference pages, derived from the typed resources."""
