"""The state folder and its SQLite database. All SQL is here."""
