"""What lets a server go on after a crash."""
