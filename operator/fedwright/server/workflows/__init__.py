"""What the server does from an experiment's start to its result."""
