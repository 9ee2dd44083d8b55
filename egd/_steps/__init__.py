"""The methods that choose step sizes, each with its own state for each weight."""
