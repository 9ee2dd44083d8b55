"""A small step of float32 tensors on the CPU, in one compiled pass where PyTorch makes twenty."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from egd._jit import bind, inlined, kernel
from egd.torch._batch import Batch

Singles: TypeAlias = NDArray[np.float32]

# sinh(x)/x and (cosh(x) - 1)/x**2 as series in x**2, which are exact in float32 for |x| <= 1.
_SINH = tuple(np.float32([1, 1 / 6, 1 / 120, 1 / 5040, 1 / 362_880]))
_COSH = tuple(np.float32([1 / 2, 1 / 24, 1 / 720, 1 / 40_320, 1 / 3_628_800]))
_NONE = np.zeros(0, np.float32)


class Options(NamedTuple):
    """As in `Batch`, and in float32, so that the loop stays in it."""

    rate: np.float32
    decay: np.float32
    gain1: np.float32  # 1 - beta1
    gain2: np.float32
    floor: np.float32


def takes(batch: Batch) -> bool:
    """Tell whether each tensor is one plain block of float32."""
    return all(
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.is_cpu
        and tensor.dtype == torch.float32
        and tensor.is_contiguous()
        for column in batch.columns()
        for tensor in column
    )


def apply(batch: Batch) -> None:
    """Write the new weights, given that no exponent is above 1."""
    adam = (
        (1 - batch.adam.beta1, 1 - batch.adam.beta2, batch.adam.floor) if batch.adam else (0, 0, 0)
    )
    options = Options(*np.array([batch.rate(), batch.decay(), *adam], np.float32))
    absent = [] if batch.adam else [_NONE, _NONE]
    for *tensors, magnitude in zip(*filter(None, batch.columns()), batch.magnitudes, strict=True):
        arrays = [tensor.detach().numpy().reshape(-1) for tensor in tensors]
        _entry()(*arrays, *absent, np.float32(4 * magnitude**2), options)
    torch.autograd.graph.increment_version(batch.params)


@functools.cache
def _entry() -> Callable[..., None]:
    zeros = np.zeros(5, np.float32)
    return bind(_step, *[zeros] * 4, zeros[0], Options(*zeros), release_gil=True)


@kernel
def _step(
    weights: Singles,
    gradients: Singles,
    means: Singles,
    squares: Singles,
    gap: np.float32,
    options: Options,
) -> None:
    """``gap`` is ``(w+ + w-)**2 - w**2``, which is four times the squared magnitude."""
    rate, decay, gain1, gain2, floor = options
    adam = len(means) > 0
    for i in range(len(weights)):
        w = weights[i]
        slope = gradients[i] + decay * w
        if adam:
            mean = means[i] + gain1 * (slope - means[i])
            square = squares[i] + gain2 * (slope * slope - squares[i])
            means[i], squares[i] = mean, square
            slope = mean / (np.sqrt(square) + floor)
        theta = rate * slope
        x = theta * theta
        weights[i] = w + theta * (
            np.sqrt(w * w + gap) * _series(_SINH, x) + theta * w * _series(_COSH, x)
        )


@inlined
def _series(terms: tuple[np.float32, ...], x: np.float32) -> np.float32:
    return terms[0] + x * (terms[1] + x * (terms[2] + x * (terms[3] + x * terms[4])))
