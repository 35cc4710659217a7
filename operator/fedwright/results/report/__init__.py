"""`report.html` and its figures, from a result alone."""
