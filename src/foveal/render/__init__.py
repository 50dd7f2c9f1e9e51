"""Terminal and HTML output, from plain result values."""
