"""Finding files in a data folder."""
