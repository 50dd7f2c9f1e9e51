"""What a context held, what it cost and whether it was the right one."""
