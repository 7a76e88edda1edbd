"""How placeholders are found, and how data is put into each language without becoming part of it."""
