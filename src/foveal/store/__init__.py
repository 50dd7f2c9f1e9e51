"""Where decisions and notes are kept: in memory, in a SQLite file or in PostgreSQL."""
