"""The `fedwright` command."""
