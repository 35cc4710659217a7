"""Running an experiment on this machine, with the same programs and transport as in a cluster."""
