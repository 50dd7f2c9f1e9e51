"""What `foveal probe` found, for the terminal, as a page and as JSON."""
