"""Runs a pipeline's functions on threads of this process, in the runner's order and by its rules."""
