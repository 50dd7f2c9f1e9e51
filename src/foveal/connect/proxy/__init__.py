"""`foveal serve`: the tool loop behind an HTTP server, for agents whose code cannot be changed."""
