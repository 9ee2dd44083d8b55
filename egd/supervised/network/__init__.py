"""A feed-forward network."""

from egd.supervised.network.learner import Network

__all__ = ["Network"]
