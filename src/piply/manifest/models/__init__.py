"""Every key of every kind, with its shape and its description."""
