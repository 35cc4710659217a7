"""A hospital's side of an experiment: training and evaluation on one device."""
