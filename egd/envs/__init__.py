"""The paper's environments, and the means to compile your own."""

from egd._random import uniform
from egd.envs._mountain_car import MountainCar
from egd.envs._random_walk import RandomWalk
from egd.rl.compiled_env import CompiledEnv

__all__ = ["CompiledEnv", "MountainCar", "RandomWalk", "uniform"]
