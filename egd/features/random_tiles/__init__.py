"""Tile coding for any input."""

from egd.features.random_tiles.coder import RandomTiles

__all__ = ["RandomTiles"]
