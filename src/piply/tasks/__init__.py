"""From a task's definition and values to a job for the supervisor. One module a type."""
