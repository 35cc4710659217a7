"""What every controller needs: the Kubernetes API, watches, a queue and settings."""
