"""Contextual bandits: a model of each action's reward, and a rule that explores."""
