"""Recording chosen worlds while they are stepped."""
