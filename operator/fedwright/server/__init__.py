"""The hub's side of an experiment: the run list, rounds, checkpoints and results."""
