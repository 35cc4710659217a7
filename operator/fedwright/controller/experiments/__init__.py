"""The FederatedExperiment controller."""
