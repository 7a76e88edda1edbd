"""The status page: read-only views of the operations, kept live by server-sent events."""
