"""A detached process that starts tasks, writes their logs and records how they ended."""
