"""A small step of float32 tensors on the CPU, in one compiled pass where PyTorch makes twenty."""

import numpy as np
import torch
from numpy.typing import NDArray

from egd._jit import bind, inlined
from egd.torch._batch import Adam, Batch

Singles = NDArray[np.float32]

# sinh(x)/x and (cosh(x) - 1)/x**2 as series in x**2, which are exact in float32 for |x| <= 1.
_SINH = tuple(map(np.float32, [1, 1 / 6, 1 / 120, 1 / 5040, 1 / 362_880]))
_COSH = tuple(map(np.float32, [1 / 2, 1 / 24, 1 / 720, 1 / 40_320, 1 / 3_628_800]))


def takes(batch: Batch) -> bool:
    """Tell whether each tensor is one plain block of float32."""
    return all(
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.is_cpu
        and tensor.dtype == torch.float32
        and tensor.is_contiguous()
        for entry in batch.entries
        for tensor in entry[:-1]
        if tensor is not None
    )


def apply(batch: Batch) -> None:
    """Write the new weights, given that no exponent is above 1."""
    beta1, beta2, floor, _ = batch.adam or Adam(0, 0, 0, 0)
    # In float32, so that the loop stays in it.
    options = np.array([float(batch.rate), batch.decay, 1 - beta1, 1 - beta2, floor], np.float32)
    step = bind(_step, *[options] * 5, options[0], release_gil=True)
    for param, gradient, _, mean, square, magnitude in batch.entries:
        tensors = param, gradient, mean, square
        arrays = [options[:0] if t is None else t.detach().numpy().ravel() for t in tensors]
        step(*arrays, options, np.float32(4 * magnitude**2))  # type: ignore[call-arg, arg-type]
        torch.autograd.graph.increment_version(param)


def _step(
    weights: Singles,
    gradients: Singles,
    means: Singles,
    squares: Singles,
    options: Singles,
    gap: np.float32,
) -> None:
    """``gap`` is ``(w+ + w-)**2 - w**2``. Without Adam, the running means are empty."""
    rate, decay, gain1, gain2, floor = options[0], options[1], options[2], options[3], options[4]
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
        x, total = theta * theta, np.sqrt(w * w + gap)
        weights[i] = w + theta * (total * _series(_SINH, x) + theta * w * _series(_COSH, x))


@inlined
def _series(terms: tuple[np.float32, ...], x: np.float32) -> np.float32:
    return terms[0] + x * (terms[1] + x * (terms[2] + x * (terms[3] + x * terms[4])))
