"""One run's rounds."""
