"""Ways to turn an input into active features."""
