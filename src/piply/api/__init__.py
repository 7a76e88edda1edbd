"""The operations, served over HTTP."""
