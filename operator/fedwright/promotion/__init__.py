"""The model registry, and the gate that a model must pass to become the current one."""
