"""A feed-forward network."""

import itertools
from collections.abc import Sequence
from typing import Literal

import numpy as np

from egd import _checks, _random
from egd._arguments import argument
from egd._base import checked_updater
from egd._types import Arrays, Integers, Settings
from egd.features.reader import reader_for
from egd.supervised.fitting import Schedule
from egd.supervised.losses import SQUARED, Loss
from egd.supervised.model import Stepped
from egd.supervised.network import kernels
from egd.supervised.network.kernels import Scratch, State
from egd.supervised.network.steps import ACTIVATIONS, Adagrad
from egd.supervised.regressor import Regression
from egd.supervised.step_sizes import paces, step_of
from egd.supervised.table import ModelTable
from egd.updaters.base import Updater
from egd.updaters.built_in import EG
from egd.updaters.rule import Rule
from egd.updaters.shapes import size_of
from egd.updaters.weights import Weights

_BYTES_A_WEIGHT = 128  # with the scratch space of a step, and a copy to roll back to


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

    _schedule = Schedule(max_passes=200, tol=1e-3, patience=10)  # a network may sit on a plateau
    _options: Settings
    _sizes: Integers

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
        self._sizes, outputs = sizes, int(sizes[-1])
        self._is_number = self._is_score = outputs == 1
        shapes = tuple((above, below + 1) for below, above in itertools.pairwise(sizes.tolist()))
        advice = "use smaller layers"
        _checks.fits_in_memory(size_of(shapes), _BYTES_A_WEIGHT, "the table of weights", advice)
        rule = checked_updater(updater)._rule(shapes, per_weight=True)
        table = ModelTable(updater, self._new_model(updater, rule), rule, shapes)
        super().__init__(reader_for(sizes[0]), table, Loss.of(SQUARED, outputs), outputs)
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

    def _new_model(self, updater: Updater, rule: Rule) -> Stepped:
        """Return a model that steps the weights of ``rule``, which it shares with the table."""
        sizes, size, adapts = self._sizes, len(rule.cells), updater._adapts
        kinds = np.full(len(sizes) - 1, ACTIVATIONS.index(self._options["activation"]))
        kinds[-1] = ACTIVATIONS.index(self._options["output_activation"])
        adagrad = Adagrad.of(updater, rule, sizes, kinds) if adapts and not rule.total else None
        own_paces = paces(1) if adapts and rule.total else None
        state = State(*step_of(updater), sizes, kinds, rule, adagrad, own_paces)
        scratch = Scratch(np.zeros((2, sizes.sum())), np.zeros((2, size)), np.arange(size))
        return Stepped(kernels.run, state, scratch)

    def _switch(self, updater: Updater) -> None:
        table = self._table
        if updater._adapts != self.updater._adapts:  # the two names are one method here
            table.model = self._new_model(updater, table.rule)
        table.updater = updater

    def _settings(self) -> Settings:
        layers = tuple(self._sizes.tolist())
        return {"layers": layers, "updater": self.updater, **self._options}

    @classmethod
    def _least_weights(cls, arguments: Settings) -> int:
        sizes = [_checks.integer(size, "layers", 1) for size in arguments["layers"]]
        return sum(below * above for below, above in itertools.pairwise(sizes))

    def _restore(self, arguments: Settings, arrays: Arrays) -> None:
        # The saved weights replace the first draw, which another seed might make too large.
        super()._restore(arguments | {"init_scale": 0.0}, arrays)
        self._options["init_scale"] = arguments["init_scale"]
