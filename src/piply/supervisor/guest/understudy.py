"""Stands in for a user's script while the helper rehearses a call."""


def act() -> int:
    return 1
