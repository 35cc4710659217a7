"""What a spec must satisfy beyond its fields' own types."""
