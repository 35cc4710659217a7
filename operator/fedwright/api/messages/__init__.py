"""What fedwright's programs say to each other."""
