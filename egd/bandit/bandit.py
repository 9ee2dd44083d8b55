"""`Bandit`: choose an action from a context, and learn from that action's reward alone."""

from collections.abc import Hashable, Iterable, Mapping
from math import inf, nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks, _random, _state
from egd._arguments import argument
from egd.bandit import policy
from egd.bandit.estimate import doubly_robust
from egd.bandit.policy import Policy
from egd.bandit.rewards import learn_rows, widen
from egd._compile.kernels import Kernels
from egd._vocabulary import Keys, count_in
from egd._pacing import counting, uninterrupted
from egd.storage.saveable import Saveable
from egd.supervised.regressor import LinearRegressor
from egd.updaters.base import Updater
from egd.updaters.eg import EG

_FEWEST = 2  # outputs, since a model with one has other types, and would compile a second time


class Bandit(Saveable):
    """A contextual bandit: it predicts each action's reward, and explores while it is unsure.

    Neither the context nor the reward needs scaling. Any number of choices may be made before
    their rewards come, in any order.

    Parameters
    ----------
    features : int or callable
        As for `LinearRegressor`: the length of a context, or a coder such as `Hashed`.
    actions : int or sequence, optional
        How many there are, or their labels. By default, each joins when ``allowed`` or `learn`
        first names it.
    updater : Updater
        The update rule of each action's linear model.
    epsilon : float
        Each allowed action gets at least this probability, over their number. The bandit explores
        without it, but its logs then say little about other policies.
    seed : int, optional
        For the choices.

    Examples
    --------
    >>> import egd
    >>> bandit = egd.Bandit(egd.Hashed(), ["tea", "juice"], seed=0)
    >>> for weather in ["cold", "hot"] * 100:
    ...     drink, probability = bandit.choose({"weather": weather})
    ...     bandit.learn({"weather": weather}, drink, (weather == "cold") == (drink == "tea"))
    >>> bandit.choose({"weather": "hot"})[0]
    'juice'
    """

    _model: LinearRegressor  # with an output for each action, and at least `_FEWEST`
    _actions: Keys
    _policy: Kernels[Policy]
    _everything: np.ndarray  # the mask that allows every action
    _epsilon: float
    _seed: int | None
    _positional = 3
    _may_hold_nan = LinearRegressor._may_hold_nan

    features = argument("features", "The length of a context, or the coder that reads it.")
    updater = argument("updater", "The update rule.")
    seed = argument("seed", "The seed of the choices.")

    def __init__(
        self,
        features: Any,
        actions: int | Iterable[Hashable] | None = None,
        updater: Updater = EG(),
        *,
        epsilon: float = 0.0,
        seed: int | None = None,
    ) -> None:
        self._actions, self.epsilon = Keys(actions, "actions"), epsilon
        self._seed, count = _random.plain(seed), len(self.actions)
        self._policy = Kernels(Policy.of(count, _random.stream(seed)))
        self._everything = np.ones(count, bool)
        self._model = LinearRegressor(features, updater, outputs=max(count, _FEWEST))
        self._lock = self._model._lock

    @property
    def actions(self) -> tuple[Any, ...]:
        """The labels, in the order of predictions and probabilities. A count gives 0, 1 and on."""
        return self._actions.keys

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

    def choose(self, x: Any, allowed: Iterable[Hashable] | None = None) -> tuple[Any, float]:
        """Draw an action for a context. Nothing is learned.

        Parameters
        ----------
        x
            The context: a feature vector, or an input for ``features``.
        allowed : sequence, optional
            The labels to choose among. By default, all of `actions`.

        Returns
        -------
        action
            Its label.
        probability : float
            The chance that it had. Log it, for `estimate`.
        """
        with self._lock:
            mask = self._prepare(x, allowed)
            predictions = self._model._model.outputs
            index, probability = self._policy[policy.choose](predictions, mask, self._epsilon)
            return self._actions.keys[index], probability

    def probabilities(self, x: Any, allowed: Iterable[Hashable] | None = None) -> np.ndarray:
        """Return the chance that `choose` gives each of `actions`, for the same arguments."""
        with self._lock:
            mask = self._prepare(x, allowed)
            return self._probabilities(self._model._model.outputs[None], mask[None])[0]

    def predict(self, x: Any) -> np.ndarray:
        """Return the expected reward of each of `actions`. It is 0 for one that has had none."""
        with self._lock:
            return self._model._outputs(x)[: len(self.actions)]

    def learn(self, x: Any, action: Hashable, reward: float) -> None:
        """Learn what an action earned in a context. Any policy may have chosen it."""
        if not (type(reward) is float and -inf < reward < inf):
            reward = _checks.number(reward, "reward")
        with self._lock:
            model = self._model
            try:
                index = self._actions.index[action]
            except (KeyError, TypeError):
                new = self._actions.unknown([action], "action")
                model._predict(x)  # which refuses a bad context
                self._join(new)
                index = len(self.actions) - 1
            targets = model._model.targets
            targets.fill(nan)
            targets[index] = reward
            model._learn(x, nan if index else reward, 1.0)
            self._policy[policy.observe](index, reward)

    def learn_many(self, X: Any, actions: Iterable[Hashable], rewards: ArrayLike) -> None:
        """Learn from rows in order, as a loop over `learn` would, in compiled code.

        A batch with a bad row is refused whole, and leaves the bandit as it was.

        Parameters
        ----------
        X
            The contexts: an array, a sparse matrix, or a batch for ``features``.
        actions, rewards : array_like
            One for each row.
        """
        with counting() as done, self._lock:
            reader = self._model._reader
            batch = reader.batch_to_learn(X, "X")
            batch.check()
            indices, new, y = self._logged(actions, rewards, batch.length)
            self._join(new)
            try:
                learn_rows(self._model, batch, indices, y, done)
            finally:
                if count := done.item():
                    with uninterrupted():
                        self._policy.run_block(policy.observe_rows, indices[:count], y[:count])
                        reader.remember_rows(X, batch, count)

    def estimate(
        self,
        X: Any,
        actions: Iterable[Hashable],
        rewards: ArrayLike,
        probabilities: ArrayLike,
        *,
        allowed: Iterable[Iterable[Hashable]] | None = None,
    ) -> tuple[float, float, float]:
        """Estimate the present policy's mean reward from another policy's log. Nothing changes.

        The estimate is doubly robust. It warns if the log says little about this policy. Give it
        rows that the bandit has not learned from, or it will be too high.

        Parameters
        ----------
        X, actions, rewards
            As for `learn_many`.
        probabilities : array_like
            The chance that the log's policy gave each logged action, in (0, 1].
        allowed : sequence of sequences, optional
            The labels that each row allowed. By default, all of `actions`.

        Returns
        -------
        value, low, high : float
            The estimate, and its 95% interval.
        """
        with self._lock:
            known = self._model._predict_many(X, self._model._table.outputs)[:, : len(self.actions)]
            if not (n := len(known)):
                raise ValueError("X must have at least one row")
            indices, new, y = self._logged(actions, rewards, n)
            logged = _checks.per_row(probabilities, "probabilities", n).ravel()
            for row in np.flatnonzero((logged <= 0) | (logged > 1)):
                raise ValueError(f"probabilities must be in (0, 1], got {logged[row]} in row {row}")
            lists = [] if allowed is None else [self._listed(labels) for labels in allowed]
            labels = (label for labels in lists for label in labels)
            index = self._actions.index | self._actions.unknown([*new, *labels], "allowed")
            masks = np.zeros((n, len(index)), bool)
            if allowed is None:
                masks[:, : len(self.actions)] = self._all()
            else:
                _checks.same_length("allowed", len(lists), n)
                for mask, row_labels in zip(masks, lists, strict=True):
                    mask[[index[label] for label in row_labels]] = True
            predictions = np.pad(known, ((0, 0), (0, len(index) - len(self.actions))))
            chances = self._probabilities(predictions, masks)
        taken, expected = (np.arange(n), indices), (chances * predictions).sum(axis=1)
        return doubly_robust(expected, chances[taken] / logged, y - predictions[taken])

    def _prepare(self, x: Any, allowed: Iterable[Hashable] | None) -> np.ndarray:
        """Leave the predictions in the model's outputs, and return the mask of what is allowed."""
        self._model._predict(x)
        if allowed is None:
            return self._all()
        labels = self._listed(allowed)
        if new := self._actions.unknown(labels, "allowed"):
            self._join(new)
            self._model._predict(x)
        mask = np.zeros(len(self._everything), bool)
        mask[[*map(self._actions.index.__getitem__, labels)]] = True
        return mask

    def _all(self) -> np.ndarray:
        if not self._actions.keys:
            raise ValueError("the bandit has no actions yet: name them in allowed")
        return self._everything

    def _listed(self, allowed: Any) -> list[Any]:
        # The order in which labels join decides the draws, so it must not depend on their hashes.
        is_set = isinstance(allowed, set | frozenset)
        labels = sorted(allowed, key=repr) if is_set else _labels(allowed, "allowed")
        if not labels:
            raise ValueError("allowed is empty: at least one action must be allowed")
        first = next(iter(self.actions), labels[0])
        if isinstance(labels[0], bool | np.bool_) and not isinstance(first, bool):
            raise TypeError("allowed must hold the labels of actions, got a mask of booleans")
        return labels

    def _logged(
        self, actions: Any, rewards: ArrayLike, rows: int
    ) -> tuple[np.ndarray, dict[Any, int], np.ndarray]:
        """Return the position of each row's action, the actions that are new, and the rewards."""
        labels = _labels(actions, "actions")
        _checks.same_length("actions", len(labels), rows)
        new = self._actions.unknown(labels, "actions", batch=True)
        indices = np.fromiter(map((self._actions.index | new).__getitem__, labels), np.int64, rows)
        return indices, new, _checks.per_row(rewards, "rewards", rows).ravel()

    def _probabilities(self, predictions: np.ndarray, masks: np.ndarray) -> np.ndarray:
        kernels, results = self._policy, np.empty(masks.shape)
        if masks.shape[1] > len(self.actions):
            kernels = Kernels(kernels.contents.widened(masks.shape[1]))
        kernels[policy.weigh_rows](np.ascontiguousarray(predictions), masks, self._epsilon, results)
        return results

    def _join(self, new: dict[Any, int]) -> None:
        if new:
            count = len(self.actions) + len(new)
            wider, everything = self._policy.contents.widened(count), np.ones(count, bool)
            with uninterrupted():
                widen(self._model, count)  # the last that can fail
                self._policy.refill(wider)
                self._everything = everything
                self._actions.join(new)

    def _settings(self) -> dict[str, Any]:
        model = self._model
        rest = {"updater": model.updater, "epsilon": self._epsilon, "seed": self._seed}
        return {"features": model.features} | self._actions.settings() | rest

    def _parts(self) -> dict[str, Any]:
        return self._model._parts() | {"policy": self._policy.contents}

    def _method(self) -> str:
        return self._model._method()

    @classmethod
    def _least_weights(cls, arguments: dict[str, Any]) -> int:
        outputs = count_in(arguments, "actions")
        return LinearRegressor._least_weights(arguments | {"outputs": outputs})

    def _restore(self, arguments: dict[str, Any], arrays: _state.Arrays) -> None:
        Bandit.__init__(self, **{k: v for k, v in arguments.items() if k != "_found"})
        self._join(self._actions.unknown(arguments.get("_found", ()), "actions"))
        model = self._model
        model._restore(model._settings() | {"outputs": model._table.outputs}, arrays)
        _state.restore({"policy": self._policy.contents}, arrays)
        self._lock = model._lock

    def _check_state(self) -> None:
        super()._check_state()
        self._model._check_state()


def _labels(labels: Any, name: str) -> list[Any]:
    if isinstance(labels, str | bytes | Mapping) or not isinstance(labels, Iterable):
        raise TypeError(f"{name} must be a sequence of labels, got {labels!r}")
    for method in "tolist", "to_list", "to_pylist":  # which give plain labels, and are quick
        if hasattr(labels, method):
            return getattr(labels, method)()
    return list(labels)
