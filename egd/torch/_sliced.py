"""The step on any device, a slice at a time, so that temporaries stay small and in the cache.

A weight ``w = w+ - w-`` with ``w+ * w- = m*m`` moves to ``w+ * exp(theta) - w- * exp(-theta)``.
"""

import math
from collections.abc import Iterator, Sequence

import torch

from egd.torch import _looped
from egd.torch._batch import FITS, OVERFLOWS, SMALL, TINY, Adam, Batch, Tensors

# A piece needs up to 24 bytes a weight of temporaries, and a weight may take only 2.
_PIECES = 32
# Below these sizes the time goes to Python, and above that one a core's cache overflows.
_LEAST_ON_CPU, _LEAST_ON_GPU = 2**14, 2**20
_MOST_FOR_A_CORE = 2**17
_MODERATE = 1e18  # its square, and the inverse of that, are normal numbers in float32


def check(batch: Batch) -> torch.Tensor:
    """Return the verdict on the step, and write nothing."""
    verdict = FITS if batch.params[0].is_meta else _verdict_from_bounds(batch)
    if verdict is None:
        verdict = FITS if torch.stack([*map(_fits, _pieces(batch))]).all() else OVERFLOWS
    return torch.tensor(verdict, dtype=torch.int32, device="cpu")


def apply(batch: Batch, verdict: torch.Tensor) -> None:
    """Write the new weights, unless the verdict is that some overflow."""
    known = int(verdict)
    if known == OVERFLOWS:
        return
    if known >= SMALL and _looped.takes(batch):
        _looped.apply(batch)
        return
    for piece in _pieces(batch):
        weights, slopes, rate = _read(piece)
        if known >= SMALL:
            _take_small_step(weights, slopes, rate, piece.magnitudes, bound=2.0 ** (SMALL - known))
        else:
            weights = _stepped(weights, slopes, rate, piece.magnitudes)
        if piece.masters:
            torch._foreach_copy_(piece.masters, weights)
        if weights is not piece.params:
            torch._foreach_copy_(piece.params, [new.to(piece.params[0].dtype) for new in weights])


def _read(piece: Batch) -> tuple[Tensors, Tensors, float]:
    """Return the weights in full precision, and slopes and a rate whose product is ``theta``.

    Adam's running means move on as they are read.
    """
    weights, slopes = piece.params, piece.gradients
    if piece.masters:
        # A weight that is no longer the rounding of its copy was changed from outside.
        pairs = zip(piece.params, piece.masters, strict=True)
        weights = [torch.where(copy.to(w.dtype) == w, copy, w) for w, copy in pairs]
    if slopes[0].dtype != weights[0].dtype:
        slopes = [slope.to(weights[0].dtype) for slope in slopes]
    if piece.weight_decay:
        slopes = list(torch._foreach_add(slopes, weights, alpha=piece.decay()))
    if piece.adam:
        torch._foreach_lerp_(piece.means, slopes, 1 - piece.adam.beta1)
        torch._foreach_mul_(piece.squares, piece.adam.beta2)
        torch._foreach_addcmul_(piece.squares, slopes, slopes, 1 - piece.adam.beta2)
        scales = torch._foreach_sqrt(piece.squares)
        torch._foreach_add_(scales, piece.adam.floor)
        slopes = list(torch._foreach_div(piece.means, scales))
    return weights, slopes, piece.rate()


def _stepped(weights: Tensors, slopes: Tensors, rate: float, magnitudes: list[float]) -> Tensors:
    """Return the new weights, for a step of any size.

    With ``s`` the smaller of ``w+`` and ``w-``, each is ``w*exp(sign(w)*theta) + 2*s*sinh(theta)``.
    This form cancels only where the weight crosses zero, and a zero step changes no bit.
    """
    # 2*s = 2*m / (r + sqrt(r*r + 1)), where r = |w| / (2*m).
    doubled = [2 * magnitude for magnitude in magnitudes]
    ratio = torch._foreach_abs(weights)
    torch._foreach_div_(ratio, doubled)
    divisor = torch._foreach_mul(ratio, ratio)
    torch._foreach_add_(divisor, 1)
    torch._foreach_sqrt_(divisor)
    torch._foreach_add_(divisor, ratio)
    del ratio

    theta = torch._foreach_mul(slopes, rate)
    new = torch._foreach_sign(weights)
    torch._foreach_mul_(new, theta)
    torch._foreach_exp_(new)
    torch._foreach_mul_(new, weights)
    torch._foreach_sinh_(theta)
    torch._foreach_addcdiv_(new, theta, divisor, doubled)
    return list(new)


def _take_small_step(
    weights: Tensors, slopes: Tensors, rate: float, magnitudes: list[float], bound: float
) -> None:
    """Take the same step in place, by as much of its series as an exponent of ``bound`` needs.

    With ``h = w+ + w-``, it is ``w + theta*(h + theta/2*(w + theta/3*(h + ...)))``. A term is one
    cheap operation, where a hyperbolic function costs as much as ten.
    """
    terms, precision = 1, torch.finfo(weights[0].dtype).eps
    while bound**terms / math.factorial(terms + 1) > precision:
        terms += 1
    totals = torch._foreach_mul(weights, weights)
    torch._foreach_add_(totals, [4 * magnitude**2 for magnitude in magnitudes])
    torch._foreach_sqrt_(totals)
    inner = totals if terms % 2 else weights
    for k in range(terms, 1, -1):
        inner = torch._foreach_addcmul(weights if k % 2 else totals, slopes, inner, rate / k)
    torch._foreach_addcmul_(weights, slopes, inner, rate)


def _fits(piece: Batch) -> torch.Tensor:
    """Tell by a trial step whether the weights, and Adam's squares, would stay finite."""
    means, squares = ([tensor.clone() for tensor in each] for each in (piece.means, piece.squares))
    weights = _stepped(*_read(piece._replace(means=means, squares=squares)), piece.magnitudes)
    fits = _peak(weights) <= torch.finfo(piece.params[0].dtype).max
    return fits & _peak(squares).isfinite() if squares else fits


def _verdict_from_bounds(batch: Batch) -> int | None:
    """Bound the new weights by ``(|w| + 2*m) * exp(|theta|)``, which mostly spares a trial step."""
    weight, gradient = _peak(batch.params).item(), _peak(batch.gradients).item()
    lr, size = abs(float(batch.lr)), weight + 2 * max(batch.magnitudes)
    slope = gradient + batch.weight_decay * weight
    numbers = [size, slope, lr, batch.weight_decay, 1 / min(batch.magnitudes)]
    if batch.adam:
        numbers.append(1 / batch.adam.eps)
        slope = _largest_direction(batch.adam)
    theta = lr * slope
    room = math.log(torch.finfo(batch.params[0].dtype).max) - 4  # ample for any rounding
    if not (all(number < _MODERATE for number in numbers) and theta + math.log1p(size) < room):
        return None
    return max(FITS, SMALL + math.floor(-math.log2(theta))) if theta else TINY


def _largest_direction(adam: Adam) -> float:
    """Bound Adam's direction, whatever the gradients, by the Cauchy-Schwarz inequality."""
    beta1, beta2, _, step = adam
    if beta1**2 >= beta2:
        return math.inf
    ratio = beta1**2 / beta2
    squared = (1 - ratio**step) / (1 - ratio) * (1 - beta2**step) / (1 - beta2)
    return math.sqrt(squared) * (1 - beta1) / (1 - beta1**step)


def _peak(tensors: Tensors) -> torch.Tensor:
    """Return the largest absolute value, or NaN if there is one."""
    if tensors[0].is_cpu:  # where the infinity norm takes ten times as long
        return torch.stack([end for tensor in tensors for end in tensor.aminmax()]).abs().max()
    return torch.stack(torch._foreach_norm(tensors, math.inf)).max()


def _pieces(batch: Batch) -> Iterator[Batch]:
    """Yield batches of views, with a bounded number of weights in each."""
    most = max(batch.n_weights // _PIECES, _LEAST_ON_GPU)
    if batch.params[0].is_cpu:
        most = max(batch.n_weights // _PIECES, _LEAST_ON_CPU)
        most = min(most, _MOST_FOR_A_CORE * torch.get_num_threads())
    used = [at for at, column in enumerate(batch.columns()) if column]
    piece, size = batch.emptied(), 0
    for *tensors, magnitude in zip(*filter(None, batch.columns()), batch.magnitudes, strict=True):
        for views in _slices(tensors, most):
            if size + views[0].numel() > most:
                yield piece
                piece, size = batch.emptied(), 0
            for at, view in zip(used, views, strict=True):
                piece.columns()[at].append(view)
            piece.magnitudes.append(magnitude)
            size += views[0].numel()
    yield piece


def _slices(tensors: Sequence[torch.Tensor], most: int) -> Iterator[Sequence[torch.Tensor]]:
    first = tensors[0]
    if first.numel() <= most:
        yield tensors
        return
    # Cut the axis that is outermost in memory, so that a slice is one block where it can be.
    axis = max((a for a in range(first.ndim) if first.shape[a] > 1), key=first.stride)
    length = max(1, most * first.shape[axis] // first.numel())
    for views in zip(*(tensor.split(length, axis) for tensor in tensors), strict=True):
        yield from _slices(views, most)
