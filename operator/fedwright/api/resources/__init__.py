"""The five Kubernetes resources, as typed documents."""
