"""From a hospital's files to labelled, split pixels."""
