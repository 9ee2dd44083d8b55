"""A feed-forward network."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from egd import _checks, _random
from egd._features.reader import reader_for
from egd._steps.example import Layout
from egd._supervised.losses.squared import Squared
from egd._supervised.network_model import ACTIVATIONS, NetworkModel
from egd._supervised.regressor import Regression
from egd._updaters.base import Updater
from egd._updaters.eg import EG
from egd._updaters.rule import Stage
from egd._updaters.table import size_of
from egd._updaters.weights import Weights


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

    _is_network = True
    _options: dict[str, Any]
    _sizes: np.ndarray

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
        shapes = tuple((above, below + 1) for below, above in itertools.pairwise(sizes.tolist()))
        self._sizes, self._n_targets = sizes, int(sizes[-1])
        layout = Layout(size_of(shapes), False)
        super().__init__(reader_for(sizes[0]), updater, shapes, layout, Squared())
        self._make_room(layout.width)  # every step is on the whole gradient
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

    def _new_model(self, stage: Stage) -> NetworkModel:
        sizes, options = self._sizes, self._options
        names = [options["activation"]] * (len(sizes) - 2) + [options["output_activation"]]
        kinds = np.array([ACTIVATIONS.index(name) for name in names], np.int64)
        scratch = sizes.sum(), sizes.sum(), self._layout.width, 1, 1, 1, sizes[-1], sizes[-1]
        parts = self._table.rule, self._step, stage, self._layout, sizes, kinds
        return NetworkModel(*parts, *map(np.zeros, scratch))

    def _per_weight(self, updater: Updater) -> bool:
        return True  # an "auto" magnitude differs between the layers

    def _settings(self) -> dict[str, Any]:
        layers = tuple(self._sizes.tolist())
        return {"layers": layers, "updater": self.updater, **self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The saved weights replace the first draw, which another seed might make too large.
        settings = state["settings"]
        super().__setstate__(state | {"settings": settings | {"init_scale": 0.0}})
        self._options["init_scale"] = settings["init_scale"]
