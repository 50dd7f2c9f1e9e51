"""What `foveal eval` found, for the terminal and as a page."""
