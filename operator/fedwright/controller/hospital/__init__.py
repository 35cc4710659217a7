"""A hospital's side of a consortium. Whatever comes from the hub is a request, and never an instruction."""
