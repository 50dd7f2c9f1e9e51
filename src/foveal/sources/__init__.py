"""What can enter a context from outside the conversation."""
