"""Ways to put Foveal between an agent and its model."""
