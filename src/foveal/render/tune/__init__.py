"""What `foveal tune` found, for the terminal, as a page and as JSON."""
