"""The kernels of a feed-forward network: the forward pass and backpropagation."""

from typing import Annotated, NamedTuple

import numpy as np

from egd._checks import LIMIT
from egd._intrinsics import at, flush_denormals, restore_denormals
from egd._jit import Status, inlined
from egd._state import Saved
from egd._types import Floats, Integers, Records
from egd.features.rows import Rows, row
from egd.supervised import step_sizes
from egd.supervised.network import steps
from egd.supervised.network.steps import LINEAR, LOGISTIC, TANH
from egd.supervised.step_sizes import ADAPTIVE, RELATIVE
from egd.updaters import eg, kernels
from egd.updaters.rule import ADDITIVE, SIGNED, Rule


class State(NamedTuple):
    """A layer's weights are ``(outputs, inputs + 1)``, and all lie end to end in one rule."""

    step: int
    rate: float  # the number in the step size
    sizes: Integers  # of each layer of units, the inputs included
    kinds: Integers  # the activation of each layer of weights
    rule: Annotated[Rule, Saved()]
    adagrad: Annotated[steps.Adagrad | None, Saved()]  # under ADAPTIVE
    paces: Annotated[Records | None, Saved()]  # in its place, under a fixed total


class Scratch(NamedTuple):
    lines: Floats  # two, with all the units end to end: their outputs, and their deltas
    steps: Floats  # two lines, with an entry for each weight: the gradient, and room for the step
    positions: Integers  # of all the weights


def run(
    state: State,
    scratch: Scratch,
    rows: Rows,
    targets: Floats,
    weights: Floats,
    outputs: Floats,
    done: Integers,
) -> tuple[int, int]:
    mode, status, t = flush_denormals(), Status.OK, 0
    for t in range(len(rows.bounds) - 1):
        indices, x = row(rows, t)
        if not _forward(state, indices, x, scratch.lines[0], outputs[t]):
            status = Status.PREDICTION_OVERFLOWS
        elif len(weights) and weights[t] != 0.0:
            example = targets[t], outputs[t], weights[t]
            if not _step(state, state.adagrad, state.paces, scratch, *example):
                status = Status.STEP_OVERFLOWS
        if status != Status.OK:
            break
        done[0] += 1
    restore_denormals(mode)
    return status.value, t


@inlined
def _activate(kind: int, total: float) -> float:
    if kind == TANH:
        return np.tanh(total)
    return 1.0 / (1.0 + np.exp(-total)) if kind == LOGISTIC else total


@inlined
def _derivative(kind: int, output: float) -> float:
    if kind == TANH:
        return 1.0 - output * output
    return output * (1.0 - output) if kind == LOGISTIC else 1.0


@inlined
def _forward(state: State, indices: Integers, x: Floats, units: Floats, outputs: Floats) -> bool:
    rule, sizes = state.rule, state.sizes
    for j in range(sizes[0]):
        units[j] = 0.0
    for k in range(len(x)):
        units[at(indices[k]) if len(indices) else at(k)] = x[k]
    below = start = 0
    for layer in range(len(state.kinds)):
        above = below + sizes[layer]
        for unit in range(sizes[layer + 1]):
            total = kernels.dot(rule, start, units[below:above])
            total += kernels.value(rule, start + sizes[layer])
            if not abs(total) < np.inf:
                return False
            units[above + unit] = _activate(state.kinds[layer], total)
            start += sizes[layer] + 1
        below = above
    for k in range(len(outputs)):
        outputs[k] = units[below + k]
    return True


@inlined
def _backward(state: State, units: Floats, deltas: Floats, gradient: Floats) -> None:
    """Fill ``gradient``, from the output layer's ``deltas``."""
    sizes = state.sizes
    above, stop = len(units) - sizes[len(sizes) - 1], len(gradient)
    for layer in range(len(state.kinds) - 1, -1, -1):
        n_inputs = sizes[layer]
        below, first = above - n_inputs, stop - sizes[layer + 1] * (n_inputs + 1)
        for j in range(n_inputs):
            deltas[at(below + j)] = 0.0
        for unit in range(sizes[layer + 1]):
            delta = deltas[above + unit] * _derivative(state.kinds[layer], units[above + unit])
            start = first + unit * (n_inputs + 1)
            for j in range(n_inputs):
                gradient[at(start + j)] = delta * units[at(below + j)]
            gradient[start + n_inputs] = delta
            for j in range(n_inputs if layer else 0):
                deltas[at(below + j)] += delta * kernels.value(state.rule, start + j)
        above, stop = below, first


@inlined
def _step(
    state: State,
    adagrad: steps.Adagrad | None,
    paces: Records | None,
    scratch: Scratch,
    targets: Floats,
    outputs: Floats,
    weight: float,
) -> bool:
    """Learn from the row just scored. Several outputs count as their component along the error."""
    rule, sizes, deltas, positions = state.rule, state.sizes, scratch.lines[1], scratch.positions
    gradient, spare = scratch.steps[0], scratch.steps[1]
    n_outputs, error = len(outputs), 0.0
    for k in range(n_outputs):
        error = np.hypot(error, targets[k] - outputs[k])
    if not error < LIMIT and state.step == ADAPTIVE:
        return False
    for k in range(n_outputs):
        share = (targets[k] - outputs[k]) / error if error != 0.0 else 1.0
        deltas[len(deltas) - n_outputs + k] = share
    _backward(state, scratch.lines[0], deltas, gradient)
    scale = state.rate * weight * error
    if adagrad is not None:
        is_linear, is_free = state.kinds[len(state.kinds) - 1] == LINEAR, rule.kind <= SIGNED
        if adagrad.totals[0].rows + adagrad.totals[0].age == 0 and is_linear and is_free:
            for k in range(n_outputs):  # the first row only tells where the inputs and targets lie
                bias = len(gradient) - 1 - (n_outputs - 1 - k) * (sizes[len(sizes) - 2] + 1)
                rule.cells[bias] += targets[k] - outputs[k]
        elif not steps.step(adagrad, rule, sizes, is_linear, gradient, error, weight, spare):
            return False
        steps.observe(adagrad, scratch.lines[0], sizes[0], is_free)
        return True
    if state.step == RELATIVE:
        scale = error * step_sizes.relative(rule, positions, gradient, state.rate, error, weight)
    if paces is not None:
        largest, change = step_sizes.response(rule, positions, gradient)
        scale = step_sizes.paced(paces[0], weight * error, largest, weight * change)
    for i in range(len(gradient)):
        gradient[i] *= scale
    return _step_short(rule, gradient) or kernels.step_at(rule, positions, gradient, spare)


@inlined
def _step_short(rule: Rule, theta: Floats) -> bool:
    """Step every weight in loops that vectorise, unless the rule or a long step rules that out."""
    cells, magnitudes, safe = rule.cells, rule.magnitudes, 0
    if rule.kind == SIGNED:
        for i in range(len(theta)):
            safe += eg.series_applies(cells[i], magnitudes[i], theta[i])
        for i in range(len(theta) if safe == len(theta) else 0):
            cells[i] = eg.series_step(cells[i], magnitudes[i], theta[i])
    elif rule.kind == ADDITIVE:
        for i in range(len(theta)):
            safe += abs(cells[i] + theta[i]) < LIMIT
        for i in range(len(theta) if safe == len(theta) else 0):
            cells[i] += theta[i]
    return safe == len(theta)
