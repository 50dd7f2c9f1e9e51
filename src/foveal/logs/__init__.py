"""One reader per log format, each yielding recorded calls."""
