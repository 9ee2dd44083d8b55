"""The step on any device, a slice at a time, so that temporaries stay small and in the cache."""

import math
from collections.abc import Iterator
from typing import Any

import torch

from egd.torch._batch import FITS, OVERFLOWS, SMALL, Batch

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
        peaks = [_peak(_stepped(batch, *_read(batch, *piece))) for piece in _pieces(batch)]
        largest = torch.finfo(batch.params[0].dtype).max
        verdict = FITS if torch.stack(peaks).max() <= largest else OVERFLOWS
    return torch.tensor(verdict, dtype=torch.int32, device="cpu")


def apply(batch: Batch, verdict: torch.Tensor) -> None:
    """Write the new weights, unless the verdict is that some overflow."""
    known = int(verdict)
    if known == OVERFLOWS:
        return
    for params, gradients, *masters in _pieces(batch):
        if known == SMALL:
            weights, half_theta = _read(batch, params, gradients, *masters, half=True)
            _take_small_step(batch, weights, half_theta)
        else:
            weights = _stepped(batch, *_read(batch, params, gradients, *masters))
        for copies in masters:
            torch._foreach_copy_(copies, weights)
        if weights is not params:
            torch._foreach_copy_(params, [new.to(params[0].dtype) for new in weights])


def _read(
    batch: Batch, params: Any, gradients: Any, masters: Any = (), *, half: bool = False
) -> Any:
    """Return the weights in full precision, and the exponents ``theta`` or their halves."""
    weights = params
    if masters:
        # A weight that is no longer the rounding of its copy was changed from outside.
        pairs = zip(params, masters, strict=True)
        weights = [torch.where(copy.to(w.dtype) == w, copy, w) for w, copy in pairs]
    if gradients[0].dtype != weights[0].dtype:
        gradients = [gradient.to(weights[0].dtype) for gradient in gradients]
    lr = float(batch.lr) / 2 if half else float(batch.lr)
    theta = torch._foreach_mul(gradients, lr if batch.maximize else -lr)
    if batch.weight_decay:
        torch._foreach_add_(theta, weights, alpha=-lr * batch.weight_decay)
    return weights, theta


def _stepped(batch: Batch, weights: Any, theta: Any) -> Any:
    """Return ``w+ * exp(theta) - w- * exp(-theta)``.

    With ``s`` the smaller of ``w+`` and ``w-``, that is ``w*exp(sign(w)*theta) + 2*s*sinh(theta)``.
    This form cancels only where the weight crosses zero, and a zero step changes no bit.
    """
    # 2*s = 2*m / (r + sqrt(r*r + 1)), where r = |w| / (2*m).
    ratio = torch._foreach_abs(weights)
    torch._foreach_div_(ratio, 2 * batch.magnitude)
    divisor = torch._foreach_mul(ratio, ratio)
    torch._foreach_add_(divisor, 1)
    torch._foreach_sqrt_(divisor)
    torch._foreach_add_(divisor, ratio)
    del ratio

    new = torch._foreach_sign(weights)
    torch._foreach_mul_(new, theta)
    torch._foreach_exp_(new)
    torch._foreach_mul_(new, weights)
    torch._foreach_sinh_(theta)
    torch._foreach_addcdiv_(new, theta, divisor, 2 * batch.magnitude)
    return new


def _take_small_step(batch: Batch, weights: Any, u: Any) -> None:
    """Take the same step in place and in half the time, given ``theta / 2``.

    With ``u = tanh(theta / 2)``, the change is ``2*u*(w+ + w- + u*w) / (1 - u*u)``.
    """
    torch._foreach_tanh_(u)
    change = torch._foreach_mul(weights, weights)
    torch._foreach_add_(change, 4 * batch.magnitude**2)
    torch._foreach_sqrt_(change)
    torch._foreach_addcmul_(change, u, weights)
    torch._foreach_mul_(change, u)
    torch._foreach_mul_(u, u)
    torch._foreach_sub_(u, 1)
    torch._foreach_addcdiv_(weights, change, u, -2)


def _verdict_from_bounds(batch: Batch) -> int | None:
    """Bound the new weights by ``(|w| + 2*m) * exp(|theta|)``, which mostly spares a trial step."""
    weight, gradient = _peak(batch.params).item(), _peak(batch.gradients).item()
    lr, size = abs(float(batch.lr)), weight + 2 * batch.magnitude
    theta = lr * (gradient + batch.weight_decay * weight)
    room = math.log(torch.finfo(batch.params[0].dtype).max) - 4  # ample for any rounding
    moderate = all(x < _MODERATE for x in (size, 1 / batch.magnitude, lr, lr * batch.weight_decay))
    if not (moderate and theta + math.log1p(size) < room):
        return None
    return SMALL if theta <= 1 else FITS


def _peak(tensors: Any) -> torch.Tensor:
    """Return the largest absolute value, or NaN if there is one."""
    if tensors[0].is_cpu:  # where the infinity norm takes ten times as long
        return torch.stack([end for tensor in tensors for end in tensor.aminmax()]).abs().max()
    return torch.stack(torch._foreach_norm(tensors, math.inf)).max()


def _pieces(batch: Batch) -> Iterator[tuple[Any, ...]]:
    """Yield views of the params, gradients and masters, a bounded number of weights at a time."""
    most = max(batch.n_weights // _PIECES, _LEAST_ON_GPU)
    if batch.params[0].is_cpu:
        most = max(batch.n_weights // _PIECES, _LEAST_ON_CPU)
        most = min(most, _MOST_FOR_A_CORE * torch.get_num_threads())
    piece: list[tuple[torch.Tensor, ...]] = []
    size = 0
    for tensors in batch.rows():
        for views in _slices(tensors, most):
            if size + views[0].numel() > most:
                yield tuple(zip(*piece, strict=True))
                piece, size = [], 0
            piece.append(views)
            size += views[0].numel()
    yield tuple(zip(*piece, strict=True))


def _slices(tensors: tuple[torch.Tensor, ...], most: int) -> Iterator[tuple[torch.Tensor, ...]]:
    first = tensors[0]
    if first.numel() <= most:
        yield tensors
        return
    # Cut the axis that is outermost in memory, so that a slice is one block where it can be.
    axis = max((a for a in range(first.ndim) if first.shape[a] > 1), key=first.stride)
    length = max(1, most * first.shape[axis] // first.numel())
    for views in zip(*(tensor.split(length, axis) for tensor in tensors), strict=True):
        yield from _slices(views, most)
