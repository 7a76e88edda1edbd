"""Pure functions from resources to what would run, and when. No I/O and no clock."""
