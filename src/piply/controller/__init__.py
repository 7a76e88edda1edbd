"""The long-running process: one reconciler a concern."""
