"""Rows of named values: how they are read, hashed and remembered."""

from egd.features.hashed.coder import Hashed

__all__ = ["Hashed"]
