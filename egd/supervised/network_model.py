"""The kernels of a feed-forward network: the forward pass and backpropagation."""

from typing import NamedTuple

import numpy as np

from egd._intrinsics import at
from egd._jit import kernel, method
from egd.features.rows import DenseRow, Row
from egd.supervised.steps.base import Example, Outcome, StepMethod
from egd.supervised.steps.layouts import Layout, dot
from egd.supervised.losses import Loss
from egd.updaters.rule import Rule, Stage

ACTIVATIONS = ("tanh", "logistic", "linear")
TANH, LOGISTIC, LINEAR = range(3)


@kernel
def _activate(kind: int, total: float) -> float:
    if kind == TANH:
        return np.tanh(total)
    return 1.0 / (1.0 + np.exp(-total)) if kind == LOGISTIC else total


@kernel
def _derivative(kind: int, output: float) -> float:
    if kind == TANH:
        return 1.0 - output * output
    return output * (1.0 - output) if kind == LOGISTIC else 1.0


class NetworkModel(NamedTuple):
    """A layer's weights are ``(outputs, inputs + 1)``, and all lie end to end in one rule.

    To a step-size policy, a network is a linear model whose row is the gradient of its output.
    """

    rule: Rule
    step: StepMethod
    stage: Stage
    layout: Layout
    loss: Loss
    seen: np.ndarray  # one number: the rows learned from
    sizes: np.ndarray  # of each layer of units, the inputs included
    kinds: np.ndarray  # the activation of each layer of weights
    units: np.ndarray  # the outputs of all layers, end to end
    deltas: np.ndarray  # likewise
    gradient: np.ndarray
    scores: np.ndarray  # this and the next three hold one number
    errors: np.ndarray
    curvatures: np.ndarray
    target: np.ndarray  # the targets' length, if there are several
    targets: np.ndarray
    outputs: np.ndarray

    @method
    def forward(self, row: Row) -> bool:
        units, sizes = self.units, self.sizes
        for j in range(sizes[0]):
            units[j] = 0.0
        for k in range(len(row.values)):
            units[at(row.column(k))] = row.values[k]
        below = start = 0
        for layer in range(len(self.kinds)):
            above = below + sizes[layer]
            inputs = DenseRow(units[below:above])
            for unit in range(sizes[layer + 1]):
                total = dot(self.rule, start, inputs) + self.rule.value(start + sizes[layer])
                if not abs(total) < np.inf:
                    return False
                units[above + unit] = _activate(self.kinds[layer], total)
                start += sizes[layer] + 1
            below = above
        for k in range(len(self.outputs)):
            self.outputs[k] = units[below + k]
        return True

    @method
    def backward(self) -> None:
        """Fill ``gradient``, from the output layer's ``deltas``."""
        units, deltas, sizes = self.units, self.deltas, self.sizes
        above, stop = len(units) - len(self.outputs), len(self.gradient)
        for layer in range(len(self.kinds) - 1, -1, -1):
            n_inputs = sizes[layer]
            below, first = above - n_inputs, stop - sizes[layer + 1] * (n_inputs + 1)
            for j in range(n_inputs):
                deltas[at(below + j)] = 0.0
            for unit in range(sizes[layer + 1]):
                delta = deltas[above + unit] * _derivative(self.kinds[layer], units[above + unit])
                start = first + unit * (n_inputs + 1)
                for j in range(n_inputs):
                    self.gradient[at(start + j)] = delta * units[at(below + j)]
                self.gradient[start + n_inputs] = delta
                if layer:
                    for j in range(n_inputs):
                        deltas[at(below + j)] += delta * self.rule.value(start + j)
            above, stop = below, first

    @method
    def fit(self, row: Row, weight: float, following: Row) -> bool:
        if not self.forward(row):
            return False
        if weight == 0.0:
            return True
        # Several outputs count as one: their component along the error.
        n_outputs = len(self.outputs)
        error, target = self.targets[0] - self.outputs[0], self.targets[0]
        for k in range(1, n_outputs):
            error = np.hypot(error, self.targets[k] - self.outputs[k])
            target = np.hypot(target, self.targets[k])
        if not abs(error) < np.inf:
            return False
        for k in range(n_outputs):
            share = (self.targets[k] - self.outputs[k]) / error if error != 0.0 else 1.0
            self.deltas[len(self.deltas) - n_outputs + k] = share
        self.backward()
        self.scores[0], self.errors[0], self.curvatures[0] = target - error, error, 1.0
        gradient = DenseRow(self.gradient)
        self.target[0] = target
        outcome = Outcome(self.scores, self.errors, self.curvatures, self.target, weight)
        example = Example(gradient, gradient, outcome, self.loss, self.scores)
        learned = self.step.take(self.rule, self.layout, self.stage, example)
        self.seen[0] += learned
        return learned

    @method
    def answer(self) -> float:
        return self.outputs[0]

    @method
    def prefetch(self, row: Row) -> None:
        """Do nothing: every step reads every weight."""
