"""Takes queued runs to their end: one ready queue, a state machine a run, and executors."""
