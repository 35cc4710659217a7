"""Other frameworks, each set up to do the work that fedwright is measured on."""
