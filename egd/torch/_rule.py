"""The arithmetic of a step, on any device.

A weight ``w = w+ - w-`` with ``w+ * w- = m*m`` moves to ``w+ * exp(theta) - w- * exp(-theta)``.
"""

import math

import torch

from egd.torch._batch import Batch

Tensors = list[torch.Tensor]
_MODERATE = 1e18  # its square, and the inverse of that, are normal numbers in float32


def largest_exponent(batch: Batch) -> float:
    """Bound ``|theta|``, or return infinity if only a trial can tell whether the step overflows.

    A new weight is at most ``(|w| + 2*m) * exp(|theta|)``.
    """
    params, gradients, *_, magnitudes = map(list, zip(*batch.entries, strict=True))
    weight, rate, decay = _peak(params).item(), abs(float(batch.rate)), abs(batch.decay)
    size, slope = weight + 2 * max(magnitudes), _peak(gradients).item() + decay * weight
    numbers = size, slope, rate, decay, 1 / min(magnitudes), batch.adam and 1 / batch.adam.floor
    theta = rate * (batch.adam.longest if batch.adam else slope)
    room = math.log(torch.finfo(params[0].dtype).max) - 4  # ample for any rounding
    is_safe = all(n < _MODERATE for n in filter(None, numbers)) and theta + math.log1p(size) < room
    return theta if is_safe else math.inf


def fits(piece: Batch) -> torch.Tensor:
    """Tell by a trial step whether the weights, and Adam's squares, would stay finite."""
    entries = piece.entries
    if piece.adam:
        entries = [e._replace(mean=e.mean.clone(), square=e.square.clone()) for e in entries]  # type: ignore[union-attr]
    weights = _stepped(piece, *_read(Batch(entries, *piece[1:])))
    finite = _peak(weights) <= torch.finfo(entries[0].param.dtype).max
    return finite & _peak([e.square for e in entries]).isfinite() if piece.adam else finite  # type: ignore[misc]


def apply(piece: Batch, bound: float = math.inf, only_if: torch.Tensor | None = None) -> None:
    """Write the new weights, given a bound on the exponents or a flag that is on the device."""
    weights, slopes = _read(piece)
    if bound <= 1:
        new = _stepped_by_series(piece, weights, slopes, bound)
    else:
        new = _stepped(piece, weights, slopes)
    if only_if is not None:
        flag = only_if.to(new[0].device)
        new = [torch.where(flag, *pair) for pair in zip(new, weights, strict=True)]
    params, _, masters, *_ = map(list, zip(*piece.entries, strict=True))
    if masters[0] is not None:
        torch._foreach_copy_(masters, new)
    torch._foreach_copy_(params, [each.to(params[0].dtype) for each in new])


def _read(piece: Batch) -> tuple[Tensors, Tensors]:
    """Return the weights and their slopes in full precision. Adam's running means move on."""
    weights, slopes, masters, means, squares, _ = map(list, zip(*piece.entries, strict=True))
    if masters[0] is not None:
        # A weight that is no longer the rounding of its copy was changed from outside. Bits are
        # compared, since torch.compile would leave out the rounding between two numbers.
        weights = [
            torch.where(copy.to(w.dtype).view(torch.int16) == w.view(torch.int16), copy, w)
            for w, copy in zip(weights, masters, strict=True)
        ]
    slopes = [slope.to(weights[0].dtype) for slope in slopes]
    if piece.decay:
        slopes = list(torch._foreach_add(slopes, weights, alpha=piece.decay))
    if piece.adam:
        torch._foreach_lerp_(means, slopes, 1 - piece.adam.beta1)
        torch._foreach_mul_(squares, piece.adam.beta2)
        torch._foreach_addcmul_(squares, slopes, slopes, 1 - piece.adam.beta2)
        scales = torch._foreach_sqrt(squares)
        torch._foreach_add_(scales, piece.adam.floor)
        slopes = list(torch._foreach_div(means, scales))
    return weights, slopes


def _stepped(piece: Batch, weights: Tensors, slopes: Tensors) -> Tensors:
    """Return the new weights, for a step of any size.

    With ``s`` the smaller of ``w+`` and ``w-``, each is ``w*exp(sign(w)*theta) + 2*s*sinh(theta)``.
    This form cancels only where the weight crosses zero, and a zero step changes no bit.
    """
    # 2*s = 2*m / (r + sqrt(r*r + 1)), where r = |w| / (2*m).
    doubled = [2 * entry.magnitude for entry in piece.entries]
    ratio = torch._foreach_abs(weights)
    torch._foreach_div_(ratio, doubled)
    divisor = torch._foreach_mul(ratio, ratio)
    torch._foreach_add_(divisor, 1)
    torch._foreach_sqrt_(divisor)
    torch._foreach_add_(divisor, ratio)
    del ratio

    # As a product, a scheduler's changing number does not compile the step again each time.
    theta = torch._foreach_mul(slopes, (piece.rate * slopes[0].new_ones(())).squeeze())
    new = torch._foreach_sign(weights)
    torch._foreach_mul_(new, theta)
    torch._foreach_exp_(new)
    torch._foreach_mul_(new, weights)
    torch._foreach_sinh_(theta)
    torch._foreach_addcdiv_(new, theta, divisor, doubled)
    return list(new)


def _stepped_by_series(piece: Batch, weights: Tensors, slopes: Tensors, bound: float) -> Tensors:
    """Return the same, by as much of its series as an exponent of ``bound`` needs.

    With ``h = w+ + w-``, it is ``w + theta*(h + theta/2*(w + theta/3*(h + ...)))``. A term is one
    cheap operation, where a hyperbolic function costs as much as ten.
    """
    terms, precision = 1, torch.finfo(weights[0].dtype).eps
    while bound**terms / math.factorial(terms + 1) > precision:
        terms += 1
    totals = torch._foreach_mul(weights, weights)
    torch._foreach_add_(totals, [4 * entry.magnitude**2 for entry in piece.entries])
    torch._foreach_sqrt_(totals)
    new, rate = totals if terms % 2 else weights, float(piece.rate)
    for k in range(terms, 0, -1):
        new = torch._foreach_addcmul(weights if k % 2 else totals, slopes, new, rate / k)
    return list(new)


def _peak(tensors: Tensors) -> torch.Tensor:
    """Return the largest absolute value, or NaN if there is one."""
    if tensors[0].is_cpu:  # where the infinity norm takes ten times as long
        return torch.stack([end for tensor in tensors for end in tensor.aminmax()]).abs().max()
    return torch.stack(torch._foreach_norm(tensors, math.inf)).max()
