"""The code that talks to other systems. Tasks run it in a process of their own, never in their owner."""
