"""Contextual bandits: a model of each action's reward, and a rule that explores."""

from egd.bandit.bandit import Bandit

__all__ = ["Bandit"]
