"""Whether a task's products are still what it would make. It needs a folder, and no database of runs."""
