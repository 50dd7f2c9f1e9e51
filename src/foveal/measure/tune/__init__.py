"""Finding cheaper settings, one change at a time, without losing what the conversations needed."""
