"""`Bandit`: choose an action from a context, and learn from that action's reward alone."""

import functools
import secrets
import threading
from collections.abc import Callable, Iterable, Mapping
from math import inf

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks, _random, _state
from egd._arguments import argument
from egd._base import checked_updater
from egd._jit import bind
from egd._pacing import blocks, counting, uninterrupted
from egd._types import Arrays, Floats, Input, Inputs, Integers, Label, Seed, Settings
from egd._vocabulary import Vocabulary, count_in
from egd.bandit import entries, policy
from egd.bandit.entries import NO_FEATURES, Actions, Allowed, Entries, positions, read_allowed
from egd.bandit.estimate import MARKS, doubly_robust, follow
from egd.bandit.model import Model
from egd.bandit.policy import CHANCES, REWARDS, SCORES
from egd.features.batch import Batch
from egd.features.hashed import Hashed
from egd.features.names import check_index, warn
from egd.features.reader import Features, Reader, VectorReader, reader_for
from egd.storage.saveable import Saveable
from egd.updaters.base import Updater
from egd.updaters.built_in import EG

_WIDEST_DENSE = 1024  # a longer vector is taken to be sparse, so that its zeros cost nothing
_LEARNED = "the bandit has already learned from this log, so its estimate would be too high"


class Bandit(Saveable):
    """A contextual bandit: it predicts each action's reward, and explores while it is unsure.

    Actions may come and go, and may have features, through which they share what is learned.
    Neither those, the context nor the reward needs scaling. Any number of choices may be made
    before their rewards come.

    Parameters
    ----------
    features : int or callable
        As for `LinearRegressor`: the length of a context, or a coder such as `Hashed`. The
        features of actions are read by the same `Hashed`, or else by a default one.
    actions : int or sequence, optional
        How many there are, or their labels. By default, each joins when ``allowed`` or `learn`
        first names it.
    updater : Updater
        With a numeric or `Relative` step size, the rule that steps each action's linear model, on
        the raw values. With a named one, the bandit's own filter learns, whatever the rule is.
    epsilon : float
        A share of the choices to spread evenly, beyond the 1% that the rule spreads by itself.
    seed : int, optional
        For the choices. Without it, every copy of the bandit draws afresh.

    Examples
    --------
    >>> import egd
    >>> bandit = egd.Bandit(egd.Hashed(), seed=0)
    >>> menu = {"tea": {"served": "hot"}, "juice": {"served": "cold"}}
    >>> for weather in ["cold", "hot"] * 100:
    ...     x = {"weather": weather}
    ...     drink, probability = bandit.choose(x, menu)
    ...     liked = menu[drink]["served"] != weather
    ...     bandit.learn(x, drink, liked, action_features=menu[drink])
    >>> new = {"cocoa": {"served": "hot"}, "lemonade": {"served": "cold"}}
    >>> bandit.choose({"weather": "hot"}, new)[0]
    'lemonade'
    """

    _actions: Vocabulary
    _reader: Reader
    _action_reader: Reader
    _model: Model
    _updater: Updater
    _epsilon: float
    _seed: int | None
    _rng: Integers  # the stream of the choices, and whether it was seeded
    _positional = 3
    _may_hold_nan = ("model.linear.rule.own.",)

    features = argument("features", "The length of a context, or the coder that reads it.")
    updater = argument("updater", "The update rule.")
    seed = argument("seed", "The seed of the choices.")

    def __init__(
        self,
        features: Features,
        actions: int | Iterable[Label] | None = None,
        updater: Updater = EG(),
        *,
        epsilon: float = 0.0,
        seed: Seed = None,
    ) -> None:
        self._actions, self.epsilon = Vocabulary(actions, "actions"), epsilon
        self._updater, self._seed = checked_updater(updater), _random.plain(seed)
        self._rng = np.append(_random.stream(seed), np.uint64(seed is not None))
        self._reader = reader_for(features)
        self._action_reader = reader_for(features if type(features) is Hashed else Hashed())
        self._reader.marks_numbers = self._action_reader.marks_numbers = updater._adapts
        width = self._reader.n_features
        has_zeros = type(self._reader) is VectorReader and width <= _WIDEST_DENSE
        self._model = Model(updater, width, len(self._actions), has_zeros)
        self._lock = threading.RLock()

    @property
    def actions(self) -> tuple[Label, ...]:
        """The labels, in the order of predictions and probabilities. A count gives 0, 1 and on."""
        return tuple(self._actions.labels)

    @property
    def epsilon(self) -> float:
        """The share of choices that are spread evenly. It can be assigned."""
        return self._epsilon

    @epsilon.setter
    def epsilon(self, epsilon: float) -> None:
        self._epsilon = _checks.number(epsilon, "epsilon", 0, 1)

    @property
    def n_seen(self) -> int:
        """The number of rewards learned from."""
        return self._model.n_seen

    def choose(self, x: Input, allowed: Allowed = None) -> tuple[Label, float]:
        """Draw an action for a context. Nothing is learned.

        Parameters
        ----------
        x
            The context: a feature vector, or an input for ``features``.
        allowed : sequence or mapping, optional
            The labels to choose among, or a mapping from each of them to its features, as in
            ``{"a17": {"topic": "sport", "price": 9.5}}``. By default, all of `actions`.

        Returns
        -------
        action
            Its label.
        probability : float
            The chance that it had. Log it, for `estimate`.
        """
        with self._lock:
            return self._take(*self._offer(x, allowed))

    def rank(self, x: Input, k: int, allowed: Allowed = None) -> list[tuple[Label, float]]:
        """Draw ``k`` distinct actions, each as `choose` would from those that are left.

        Returns
        -------
        list of (action, probability)
            From the top. A probability is the action's chance, given the actions above it.
        """
        with self._lock:
            labels, found = self._offer(x, allowed, k := _checks.integer(k, "k", 1))
            return [self._take(labels, found) for _ in range(k)]

    def probabilities(self, x: Input, allowed: Allowed = None) -> Floats:
        """Return the chance that `choose` gives each of `actions`, or each key of a mapping."""
        with self._lock:
            labels, found = self._offer(x, allowed)
            if isinstance(allowed, Mapping):
                return self._chances(found)
            return np.bincount(labels, self._chances(found), len(self._actions)).astype(float)

    def predict(self, x: Input, allowed: Allowed = None) -> Floats:
        """Return the expected reward of each of `actions`, or of each key of a mapping."""
        with self._lock:
            if allowed is not None:
                found = self._offer(x, allowed)[1]
            if not isinstance(allowed, Mapping):
                everything = Actions(np.arange(len(self._actions)), NO_FEATURES)
                found = self._model.judge(Entries.of_one(self._reader, x, "x"), everything)
            return found[REWARDS]

    def learn(
        self, x: Input, action: Label, reward: float, *, action_features: Input | None = None
    ) -> None:
        """Learn what an action earned in a context. Any policy may have chosen it.

        Give the ``action_features`` that it had in ``allowed``, since `choose` remembers nothing.
        """
        if not (type(reward) is float and -inf < reward < inf):
            reward = _checks.number(reward, "reward")
        with self._lock:
            new: dict[Label, int] = {}
            labels, features = positions([action], self._actions, new, "action"), NO_FEATURES
            if action_features is not None:
                name = f"the action {action!r} (action_features)"
                features = Entries.of_one(self._action_reader, action_features, name)
            context = Entries.of_one(self._reader, x, "x")
            self._join(new)
            self._model.learn(context, Actions(labels, features), np.array([reward]), None)
            self._reader.remember(x)

    def learn_many(
        self,
        X: Inputs,
        actions: Iterable[Label],
        rewards: ArrayLike,
        *,
        action_features: Inputs | None = None,
    ) -> None:
        """Learn from rows in order, as a loop over `learn` would, but faster.

        A batch with a bad row is refused whole, and leaves the bandit as it was.

        Parameters
        ----------
        X
            The contexts: an array, a sparse matrix, or a batch for ``features``.
        actions, rewards : array_like
            One for each row.
        action_features : sequence of mappings or frame, optional
            Those of each row's action.
        """
        check_index(X, actions=actions, rewards=rewards, action_features=action_features)
        with counting() as done, self._lock:
            new: dict[Label, int] = {}
            batch, labels, taken, y = self._read_log(X, actions, rewards, new, to_learn=True)
            reader, features = self._action_reader, NO_FEATURES
            if action_features is not None:
                described = entries.read_features(
                    action_features, labels, reader, "action_features"
                )
            self._join(new)
            before = self.n_seen
            try:
                for start, stop in blocks(batch.length, batch.block, done):
                    if action_features is not None:
                        features = Entries.of_block(described, start, stop)
                    contexts = Entries.of_block(batch, start, stop)
                    block = Actions(taken[start:stop], features)
                    self._model.learn(contexts, block, y[start:stop], start)
                    done[0] = stop
            finally:
                with uninterrupted():
                    done[0] = self.n_seen - before
                    if done[0]:
                        self._reader.remember_rows(X, batch, done.item())

    def estimate(
        self,
        X: Inputs,
        actions: Iterable[Label],
        rewards: ArrayLike,
        probabilities: ArrayLike,
        *,
        allowed: Iterable[Allowed] | None = None,
        learn: bool = False,
    ) -> tuple[float, float, float]:
        """Estimate this bandit's mean reward from another policy's log.

        The estimate is doubly robust. It warns if the log says little about this policy.

        Parameters
        ----------
        X, actions, rewards
            As for `learn_many`.
        probabilities : array_like
            The chance that the log's policy gave each logged action, in (0, 1].
        allowed : sequence, optional
            For each row, what `choose` takes. By default, all of `actions`.
        learn : bool
            If false, nothing changes, and a log that was learned from is refused. If true, each
            row is scored and then learned, and the estimate is the mean along the way.

        Returns
        -------
        value, low, high : float
            The estimate, and its 95% interval.
        """
        check_index(X, actions=actions, rewards=rewards, probabilities=probabilities)
        learn = _checks.flag(learn, "learn")
        with counting() as done, self._lock:
            new: dict[Label, int] = {}
            batch, _, taken, y = self._read_log(X, actions, rewards, new, to_learn=learn)
            if not (n := batch.length):
                raise ValueError("X must have at least one row")
            logged = _checks.per_row(probabilities, "probabilities", n).ravel()
            for row in np.flatnonzero((logged <= 0) | (logged > 1)):
                raise ValueError(f"probabilities must be in (0, 1], got {logged[row]} in row {row}")
            offers = [None] * n if allowed is None else list(allowed)
            _checks.same_length("allowed", len(offers), n)
            if learn:
                for offer in {id(offer): offer for offer in offers if offer is not None}.values():
                    read_allowed(offer, self._actions, new, self._action_reader)  # to check it
                self._join(new)
            terms, marks = np.empty((3, n)), self._model.state.marks
            trail = np.array([1, 0, 0], np.uint64)  # unlike a bandit's, for its first 64 runs
            step = bind(follow, trail, NO_FEATURES, 0, 0, 0.0)
            for t in range(n):
                if t == 0 or offers[t] is not offers[t - 1]:
                    on_offer = read_allowed(offers[t], self._actions, new, self._action_reader)
                if t % batch.block == 0:
                    block = Entries.of_block(batch, t, min(t + batch.block, n))
                context = block.row(t % batch.block)
                place = step(trail, context, 0, taken[t], y[t])
                if place < MARKS and marks[place] == trail[0]:
                    if not learn:
                        raise ValueError(f"{_LEARNED}: pass learn=True to a bandit that has not")
                    warn(_LEARNED)
                    marks = np.zeros_like(marks)  # once is enough
                found = self._model.judge(context, on_offer)
                chances, is_taken = self._chances(found), on_offer.labels == taken[t]
                a = int(is_taken.argmax())
                terms[:, t] = chances @ found[REWARDS], chances[a] * is_taken[a], found[REWARDS, a]
                if learn:
                    action = on_offer.row(a) if is_taken[a] else Actions(taken[[t]], NO_FEATURES)
                    self._model.learn(context, action, y[t : t + 1], t)
                    done[0] += 1
            if learn:
                self._reader.remember_rows(X, batch, n)
        return doubly_robust(terms[0], terms[1] / logged, terms[2], y)

    def _offer(self, x: Input, allowed: Allowed, least: int = 1) -> tuple[Integers, Floats]:
        """Judge the actions on offer, and let the new ones join. Return their positions too."""
        new: dict[Label, int] = {}
        context = Entries.of_one(self._reader, x, "x")
        offer = read_allowed(allowed, self._actions, new, self._action_reader)
        if least > len(offer.labels):
            raise ValueError(f"k is {least}, but only {len(offer.labels)} actions are allowed")
        found = self._model.judge(context, offer)
        self._join(new)
        return offer.labels, found

    def _take(self, labels: Integers, found: Floats) -> tuple[Label, float]:
        """Draw one of the actions that were judged, and take it out of the running."""
        if not self._rng[1]:  # a stream would be the same in every loaded or forked copy
            stream = np.array([secrets.randbits(64)], np.uint64)
        a = self._draw(found, self._epsilon, self._rng if self._rng[1] else stream)
        found[SCORES, a] = -inf
        return self._actions.labels[labels[a]], found.item(CHANCES, a)

    def _chances(self, found: Floats) -> Floats:
        self._draw(found, self._epsilon, self._rng.copy())
        return found[CHANCES]

    def _join(self, new: dict[Label, int]) -> None:
        if new:
            with uninterrupted():
                self._actions.join(new)

    def _read_log(
        self,
        X: Inputs,
        actions: Iterable[Label],
        rewards: ArrayLike,
        new: dict[Label, int],
        to_learn: bool,
    ) -> tuple[Batch, list[Label], Integers, Floats]:
        """Return the contexts, the actions' labels and positions, and the rewards."""
        batch = (self._reader.batch_to_learn if to_learn else self._reader.batch)(X, "X")
        batch.check()
        labels = entries.listed(actions, "actions")
        _checks.same_length("actions", len(labels), batch.length)
        taken = positions(labels, self._actions, new, "actions", batch=True)
        y = _checks.per_row(rewards, "rewards", batch.length).ravel()
        is_sorted = len(y) >= 100 and (y[1:] < y[:-1]).any() != (y[1:] > y[:-1]).any()
        # Chance may put a click or two at one end, and a small part of a stream does no harm.
        if to_learn and is_sorted and y[2] != y[-3] and len(y) > self.n_seen:
            warn(
                "the log is sorted by its rewards, which a bandit takes for a world that changes, "
                "and learns poorly from. Pass the rows in the order of time, or shuffle them"
            )
        return batch, labels, taken, y

    @functools.cached_property
    def _draw(self) -> Callable[..., int]:
        return bind(policy.draw, np.empty((1, 1)), 0.0, self._rng)

    def _settings(self) -> Settings:
        rest = {"updater": self._updater, "epsilon": self._epsilon, "seed": self._seed}
        return {"features": self._reader.features} | self._actions.settings() | rest

    def _parts(self) -> _state.Parts:
        return {"model": self._model, "reader": self._reader, "rng": self._rng}

    def _method(self) -> str:
        return self._updater._method_name

    @classmethod
    def _least_weights(cls, arguments: Settings) -> int:
        width = _checks.feature_count(arguments["features"])
        return max(width, count_in(arguments, "actions"))

    def _restore(self, arguments: Settings, arrays: Arrays) -> None:
        Bandit.__init__(self, **{k: v for k, v in arguments.items() if k != "_found"})
        self._actions.join(self._actions.unknown(arguments.get("_found", ()), "actions"))
        _state.restore(self._parts(), arrays)
