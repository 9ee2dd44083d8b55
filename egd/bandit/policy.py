"""How predictions become probabilities. The equations are in ``docs/bandits.md``."""

import math
from typing import NamedTuple

import numpy as np

from egd import _random
from egd._jit import method
from egd._compile.parcel import Parcel, opened
from egd._state import records

NOISE_BONUS = 2.0  # spreads of the reward, over the root of an action's count
CONTEXT_BONUS = 10.0  # the same, in units of how far this context moves the predictions
GREED = 30.0  # how much faster a probability falls with its gap, where the context explains all
LEVEL_MEMORY = 500.0  # rounds, over which the level of all rewards is taken
LEVEL_NOISE = 0.1  # spreads, by which that level may rise by chance: three standard errors
FALL = 0.2  # spreads, by which that level must fall to show that the world has changed
FORGETTING = 0.01  # the share of the counts that each such fall leaves
CATCH_UP = 100.0  # rewards of its own, that an action's model needs to follow a rise
MEMORY = 5000.0  # rounds for each action, that the counts remember
CLIP = 20.0  # spreads, that one reward's deviation counts for at most
TIE = 1e-9  # scores within this many spreads are equal
LARGEST = 1e150  # deviations are cut here, so that their squares stay finite


class _Fields(NamedTuple):
    actions: np.ndarray  # a record for each
    world: np.ndarray  # one record, of all the rewards
    rng: np.ndarray
    probabilities: np.ndarray  # scratch


class Policy(_Fields):
    __slots__ = ()
    saved = ("actions", "world", "rng")

    @classmethod
    def of(cls, count: int, rng: np.ndarray) -> "Policy":
        actions = records(
            count,
            rows=0,  # its rewards in all
            recent=0,  # the same, discounted
            average=0,  # their mean
            variance=0,  # and their variance
            level=0,  # the level at the time of the last of them
        )
        world = records(
            1,
            rows=0,
            level=0,  # their recent mean
            usual=0,  # their mean over longer, or the level after its last fall
            variance=0,  # around the level
        )
        return cls(actions, world, rng, np.zeros(count))

    def widened(self, count: int) -> "Policy":
        wider = self.of(count, self.rng)._replace(world=self.world)
        wider.actions[: len(self.actions)] = self.actions
        return wider

    @method
    def spread(self) -> tuple[float, float]:
        """Return the standard deviation of the reward, and the number of actions tried.

        Each of those counts equally, or it would vanish once the best is nearly always taken.
        """
        tried = first = total = squares = 0.0
        for a in range(len(self.actions)):
            if self.actions[a].rows:
                first = first if tried else self.actions[a].average
                apart = min(max(self.actions[a].average - first, -LARGEST), LARGEST)
                tried, total = tried + 1.0, total + apart
                squares += self.actions[a].variance + apart * apart
        variance = (squares - total * (total / tried)) / tried if tried else 0.0
        return math.sqrt(max(variance, 0.0)), tried

    @method
    def follow(self, reward: float, spread: float) -> bool:
        """Follow the level of all rewards, and return whether it has fallen."""
        world = self.world[0]
        world.rows += 1.0
        slow = 1.0 / min(world.rows, MEMORY)
        world.level += (reward - world.level) / min(world.rows, LEVEL_MEMORY)
        world.usual += slow * (reward - world.usual)
        world.variance += slow * (min(abs(reward - world.level), LARGEST) ** 2 - world.variance)
        fallen = world.usual - world.level > FALL * max(spread, math.sqrt(world.variance))
        world.usual = world.level if fallen else world.usual
        return fallen

    @method
    def observe(self, chosen: int, reward: float) -> None:
        action, world = self.actions[chosen], self.world[0]
        spread, tried = self.spread()
        action.average = action.average if action.rows else world.level
        limit = min(CLIP * spread, LARGEST) if spread else LARGEST
        change = min(max(reward - action.average, -limit), limit)
        fallen = self.follow(action.average + change, spread)
        keep = FORGETTING if fallen else 1.0 - 1.0 / (MEMORY * max(tried, 1.0))
        for a in range(len(self.actions)):
            # At least 1, or an action that was long away would take every round on its return.
            least = min(self.actions[a].rows, 1.0)
            self.actions[a].recent = max(keep * self.actions[a].recent, least)
        action.rows += 1.0
        action.recent += 1.0
        action.level += (world.level - action.level) / min(action.rows, CATCH_UP)
        share = 1.0 / action.rows
        action.average += share * change
        action.variance += share * ((1.0 - share) * change * change - action.variance)

    @method
    def weigh(self, predictions: np.ndarray, allowed: np.ndarray, epsilon: float) -> None:
        """Fill ``probabilities``, by inverse gap weighting of optimistic scores."""
        p, actions, spread = self.probabilities, self.actions, self.spread()[0]
        count = known = rounds = effect = 0.0
        for a in range(len(p)):
            count, rounds = count + allowed[a], rounds + actions[a].recent
            if allowed[a] and actions[a].rows:
                moved = min(abs(predictions[a] - actions[a].average), LARGEST)
                known, effect = known + 1.0, effect + moved * moved
        effect, best = math.sqrt(effect / max(known, 1.0)), -np.inf
        bonus = NOISE_BONUS * spread + CONTEXT_BONUS * effect
        for a in range(len(p)):
            if allowed[a] and actions[a].rows:
                # A rise in all rewards shows only in the actions that are taken.
                rise = max(self.world[0].level - actions[a].level - LEVEL_NOISE * spread, 0.0)
                p[a] = predictions[a] + bonus / math.sqrt(actions[a].recent) + rise
                best = max(best, p[a])
        explained = effect / spread if effect < spread else 1.0
        greed, rest, leaders = (1.0 + GREED * explained) * math.sqrt(count * rounds), 1.0, 0.0
        for a in range(len(p)):
            gap = (best - p[a]) / spread if spread else 0.0
            if not (allowed[a] and actions[a].rows):
                p[a] = allowed[a] / count
            elif gap > TIE:
                p[a] = 1.0 / (count + greed * gap)
            else:
                p[a], leaders = np.nan, leaders + 1.0
                continue
            rest -= p[a]
        for a in range(len(p)):
            if allowed[a]:
                p[a] = (1.0 - epsilon) * (
                    p[a] if p[a] == p[a] else rest / leaders
                ) + epsilon / count

    @method
    def draw(self) -> int:
        left, chosen = _random.uniform(self.rng, 0.0, 1.0), 0
        for a in range(len(self.probabilities)):
            if self.probabilities[a] > 0.0 and left >= 0.0:
                left, chosen = left - self.probabilities[a], a
        return chosen


def choose(
    parcel: Parcel, predictions: np.ndarray, allowed: np.ndarray, epsilon: float
) -> tuple[int, float]:
    policy = opened(parcel)
    policy.weigh(predictions, allowed, epsilon)
    chosen = policy.draw()
    return chosen, policy.probabilities[chosen]


def observe(parcel: Parcel, action: int, reward: float) -> None:
    opened(parcel).observe(action, reward)


def observe_rows(parcel: Parcel, actions: np.ndarray, rewards: np.ndarray) -> None:
    for t in range(len(actions)):
        opened(parcel).observe(actions[t], rewards[t])


def weigh_rows(
    parcel: Parcel,
    predictions: np.ndarray,
    allowed: np.ndarray,
    epsilon: float,
    results: np.ndarray,
) -> None:
    policy = opened(parcel)
    for t in range(len(results)):
        policy.weigh(predictions[t], allowed[t], epsilon)
        for a in range(results.shape[1]):
            results[t, a] = policy.probabilities[a]
