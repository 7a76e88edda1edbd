"""The owner's side of running attempts on workers, and what it shares with them."""
