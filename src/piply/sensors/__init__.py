"""Looking at the outside for news. One module a type; nothing here writes the state."""
