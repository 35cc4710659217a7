"""What a task kind must give, one module for each of its parts."""
