"""A feed-forward network."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from egd import _checks, _random
from egd._arguments import argument
from egd.features.reader import reader_for
from egd._types import Arrays
from egd.supervised.steps.base import Task
from egd.supervised.steps.layouts import ByOutput
from egd.supervised.losses.squared import Squared
from egd.supervised.network_model import ACTIVATIONS, NetworkModel
from egd.supervised.regressor import Regression
from egd.supervised.table import ModelTable, Parts
from egd.updaters.base import Updater
from egd.updaters.eg import EG
from egd.updaters.rule import Stage
from egd.updaters.table import size_of
from egd.updaters.weights import Weights


class _NetworkTable(ModelTable):
    def __init__(self, updater: Updater, sizes: np.ndarray, kinds: np.ndarray) -> None:
        shapes = tuple((above, below + 1) for below, above in itertools.pairwise(sizes.tolist()))
        layout = ByOutput(size_of(shapes), False, 1)
        task = Task(layout, Squared(), is_network=True)
        # An "auto" magnitude differs between the layers.
        super().__init__(updater, shapes, True, task, "use smaller layers")
        self.sizes, self.kinds, self.widest = sizes, kinds, layout.width  # a row is the gradient
        parts = self.fresh_parts(updater, self.rule, layout)
        self.check_memory(parts, parts.layout.n_weights())
        self.install(parts, 1, same_types=False)

    def assemble(self, parts: Parts, outputs: int, stage: Callable[[int], Stage]) -> NetworkModel:
        sizes, width = self.sizes, parts.layout.width
        state = parts.rule, parts.step, stage(parts.step.room(1, width)), parts.layout, parts.loss
        scratch = sizes.sum(), sizes.sum(), width, 1, 1, 1, 1, sizes[-1], sizes[-1]
        return NetworkModel(*state, self.seen, sizes, self.kinds, *map(np.zeros, scratch))


class Network(Regression):
    """A feed-forward network of any depth, trained on squared error by backpropagation.

    Parameters
    ----------
    layers : sequence of int
        The number of inputs, of units in each hidden layer, and of outputs.
    updater : Updater
        The update rule.
    activation : {"tanh", "logistic"}
        Of the hidden units.
    output_activation : {"linear", "tanh", "logistic"}
        Of the output units. The paper squashes them too.
    init_scale : float
        Weights start uniform within this distance of 0. With 0, the hidden units stay identical.
        An unsigned updater starts at its own weights, scaled by ``exp`` of such numbers.
    seed : int, optional
        For the starting weights.

    Examples
    --------
    >>> import egd
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(-1, 1, (20_000, 2))
    >>> network = egd.Network((2, 8, 1), egd.EG(0.05, magnitude=1.0), init_scale=1.0, seed=0)
    >>> _ = network.learn_many(X, X[:, 0] * X[:, 1])
    >>> round(network.predict([0.6, -0.5]), 1)
    -0.3
    """

    _options: dict[str, Any]
    _sizes: np.ndarray

    layers = argument(
        "layers", "The number of inputs, of units in each hidden layer, and of outputs."
    )
    activation = argument("activation", "Of the hidden units.")
    output_activation = argument("output_activation", "Of the output units.")
    init_scale = argument("init_scale", "How far from 0 the weights started.")
    seed = argument("seed", "For the starting weights.")

    def __init__(
        self,
        layers: Sequence[int],
        updater: Updater = EG(),
        *,
        activation: Literal["tanh", "logistic"] = "tanh",
        output_activation: Literal["linear", "tanh", "logistic"] = "linear",
        init_scale: float = 0.1,
        seed: int | None = None,
    ) -> None:
        sizes = _checks.integers(layers, "layers").copy()
        if sizes.ndim != 1 or len(sizes) < 2 or (sizes < 1).any():
            raise ValueError(f"layers must be two or more positive sizes, got {layers!r}")
        self._options = {
            "activation": _checks.choice(activation, "activation", ACTIVATIONS[:2]),
            "output_activation": _checks.choice(
                output_activation, "output_activation", ACTIVATIONS
            ),
            "init_scale": _checks.number(init_scale, "init_scale", 0),
            "seed": _random.plain(seed),
        }
        names = [activation] * (len(sizes) - 2) + [output_activation]
        kinds = np.array([ACTIVATIONS.index(name) for name in names], np.int64)
        self._sizes = sizes
        self._n_targets = self._n_predicted = int(sizes[-1]) if sizes[-1] > 1 else 0
        super().__init__(
            reader_for(sizes[0]), updater, lambda: _NetworkTable(updater, sizes, kinds)
        )
        if init_scale:
            self._scatter(_random.generator(seed), float(init_scale))

    @property
    def weights(self) -> list[Weights]:
        """The weights of each layer, of shape ``(outputs, inputs + 1)``, with the biases last."""
        return [Weights(self._table, layer) for layer in range(len(self._table.shapes))]

    def _scatter(self, rng: np.random.Generator, scale: float) -> None:
        for weights in self.weights:
            noise, start = rng.uniform(-scale, scale, weights.shape), weights.value
            if start.any():  # an unsigned rule, whose rows keep their sums
                scaled = start * np.exp(noise)
                noise = scaled * (start.sum(axis=1) / scaled.sum(axis=1))[:, None]
            try:
                weights.value = noise
            except ValueError as error:
                raise ValueError(f"init_scale={scale} is too large: {error}") from error

    def _settings(self) -> dict[str, Any]:
        layers = tuple(self._sizes.tolist())
        return {"layers": layers, "updater": self.updater, **self._options}

    @classmethod
    def _least_weights(cls, arguments: dict[str, Any]) -> int:
        sizes = [_checks.integer(size, "layers", 1) for size in arguments["layers"]]
        return sum(below * above for below, above in itertools.pairwise(sizes))

    def _restore(self, arguments: dict[str, Any], arrays: Arrays) -> None:
        # The saved weights replace the first draw, which another seed might make too large.
        super()._restore(arguments | {"init_scale": 0.0}, arrays)
        self._options["init_scale"] = arguments["init_scale"]
