"""Each user action, once. An operation takes a `Project` and plain values, and returns JSON."""
