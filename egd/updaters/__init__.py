"""The update rules: their settings, their equations, and the weights that they step."""
