"""The hub's side of a consortium: its members, and what it asks of them."""
