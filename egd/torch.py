"""Exponentiated gradient as a PyTorch optimizer. Needs the ``torch`` extra."""

import itertools
import math
import numbers
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from egd._errors import DivergenceError, require

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

__all__ = ["EG"]


class EG(torch.optim.Optimizer):
    r"""The signed exponentiated gradient rule of `egd.EG`, with a numeric step size.

    Each weight is a difference :math:`w = w^+ - w^-` with :math:`w^+ w^- = m^2`, and a step is

    .. math:: w^+ \leftarrow w^+ e^{-a g}, \qquad w^- \leftarrow w^- e^{a g}.

    The two halves are derived from the parameter at every step. So training starts from the
    model's own weights, and follows them when they are loaded, pruned or clipped from outside.

    Parameters
    ----------
    params : iterable
        Tensors, named tensors or parameter groups, as for any optimizer. A group can set any of
        the options below.
    lr : float
        The step size :math:`a`.
    magnitude : float
        The scale :math:`m`. A weight well below it moves as under SGD with the rate
        ``2 * magnitude * lr``; one well above it moves in proportion to its size.
    maximize : bool, default False
        Ascend the objective instead.
    foreach : bool, optional
        By default, all the tensors of a group that share a device and a dtype are stepped
        together. False steps one at a time, which needs less temporary memory.

    Notes
    -----
    For bfloat16 and float16 parameters the state holds a float32 copy, ``"master"``, so that steps
    too small for the parameter's precision still add up. Other parameters have no state.

    Examples
    --------
    >>> import torch
    >>> import egd.torch
    >>> w = torch.zeros(3, requires_grad=True)
    >>> optimizer = egd.torch.EG([w], lr=0.2, magnitude=0.1)
    >>> for _ in range(50):
    ...     optimizer.zero_grad()
    ...     (w - torch.tensor([1.0, 0.0, -2.0])).square().sum().backward()
    ...     optimizer.step()
    >>> w.detach().round(decimals=3)
    tensor([ 1.,  0., -2.])
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | torch.Tensor,
        *,
        magnitude: float,
        maximize: bool = False,
        foreach: bool | None = None,
    ) -> None:
        defaults = {"lr": lr, "magnitude": magnitude, "maximize": maximize, "foreach": foreach}
        super().__init__(params, _checked(defaults))

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add a group of parameters, with its own options.

        Parameters
        ----------
        param_group : dict
            The tensors under ``"params"``, and the options that differ from the defaults.
        """
        super().add_param_group(param_group)
        # The base class has now filled in the defaults. A group that is refused must not stay.
        group = _checked(self.param_groups.pop())
        for param in group["params"]:
            if not param.is_floating_point() or param.layout != torch.strided:
                raise TypeError(
                    "params must be dense tensors of real floating-point numbers, "
                    f"got one of {param.dtype} with layout {param.layout}"
                )
        self.param_groups.append(group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the options and the state, before or after the model's weights.

        Parameters
        ----------
        state_dict : dict
            What ``state_dict()`` returned.
        """
        super().load_state_dict(state_dict)
        # The base class has rounded the float32 copies to their parameters' dtypes.
        keys, params = (
            itertools.chain.from_iterable(group["params"] for group in groups)
            for groups in (state_dict["param_groups"], self.param_groups)
        )
        for key, param in zip(keys, params, strict=False):
            master = state_dict["state"].get(key, {}).get("master")
            if master is not None:
                self.state[param]["master"] = master.to(param.device, torch.float32, copy=True)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient, dense or sparse.

        Parameters
        ----------
        closure : callable, optional
            Computes the loss and its gradients, and returns the loss.

        Returns
        -------
        Tensor or None
            The closure's loss.

        Raises
        ------
        DivergenceError
            If a weight would become infinite or NaN. No parameter is changed then.
        """
        with torch.enable_grad():
            loss = None if closure is None else closure()
        with torch.no_grad():
            moves = [move for group in self.param_groups for move in self._propose(group)]
            _check_finite(moves)
            for move in moves:
                move.apply()
        return loss

    def _propose(self, group: dict[str, Any]) -> Iterator["_Move"]:
        """Compute a group's new weights without writing them."""
        rate = float(group["lr"]) if group["maximize"] else -float(group["lr"])
        magnitude = _checked_number("magnitude", group["magnitude"], zero=False)
        batches = defaultdict(list)
        for param in group["params"]:
            if param.grad is not None:
                key = id(param) if group["foreach"] is False else (param.device, param.dtype)
                part = self._part(param)
                if part.gradient.numel():
                    batches[key].append(part)
        for parts in batches.values():
            weights, gradients = [part.read() for part in parts], [part.gradient for part in parts]
            yield _Move(parts, _stepped(weights, torch._foreach_mul(gradients, rate), magnitude))

    def _part(self, param: Any) -> "_Part":
        gradient, master = param.grad, None
        if param.element_size() < 4:
            master = self.state[param].get("master")
            if master is None or master.shape != param.shape:
                master = param.detach().float()
            master = self.state[param]["master"] = master.to(param.device)
        gradient = gradient.to(param.dtype if master is None else master.dtype)
        if not gradient.is_sparse:
            return _Part(param, master, gradient, None)
        gradient = gradient.coalesce()
        return _Part(param, master, gradient.values(), tuple(gradient.indices()))


class _Part(NamedTuple):
    """The entries of a parameter that have a gradient: those at ``where``, or all of them."""

    param: torch.Tensor
    master: torch.Tensor | None
    gradient: torch.Tensor
    where: tuple[torch.Tensor, ...] | None

    def read(self) -> torch.Tensor:
        weights = self.param if self.where is None else self.param[self.where]
        if self.master is None:
            return weights
        precise = self.master if self.where is None else self.master[self.where]
        # A weight that is no longer the rounding of its copy was changed from outside.
        return torch.where(precise.to(weights.dtype) == weights, precise, weights)


class _Move(NamedTuple):
    """New weights for parts that share a device and a dtype."""

    parts: list[_Part]
    weights: list[torch.Tensor]

    def fits(self) -> torch.Tensor:
        peak = torch.stack(torch._foreach_norm(self.weights, math.inf)).max()
        return peak <= torch.finfo(self.parts[0].param.dtype).max

    def apply(self) -> None:
        targets, sources = [], []
        for part, weights in zip(self.parts, self.weights, strict=True):
            if part.where is None:
                targets.append(part.param)
                sources.append(weights.to(part.param.dtype))
            else:
                part.param[part.where] = weights.to(part.param.dtype)
            if part.master is not None:
                part.master[part.where or ...] = weights
        if targets:
            torch._foreach_copy_(targets, sources)


def _stepped(weights: Any, theta: Any, magnitude: float) -> list[torch.Tensor]:
    """Return ``w+ * exp(theta) - w- * exp(-theta)``.

    With ``s`` the smaller of ``w+`` and ``w-``, that is ``w*exp(sign(w)*theta) + 2*s*sinh(theta)``.
    This form cancels only where the weight crosses zero, and a zero step changes no bit.
    """
    # 2*s = 2*m / (r + sqrt(r*r + 1)), where r = |w| / (2*m).
    ratio = torch._foreach_abs(weights)
    torch._foreach_div_(ratio, 2 * magnitude)
    divisor = torch._foreach_mul(ratio, ratio)
    torch._foreach_add_(divisor, 1)
    torch._foreach_sqrt_(divisor)
    torch._foreach_add_(divisor, ratio)

    new = torch._foreach_sign(weights)
    torch._foreach_mul_(new, theta)
    torch._foreach_exp_(new)
    torch._foreach_mul_(new, weights)
    torch._foreach_addcdiv_(new, torch._foreach_sinh(theta), divisor, 2 * magnitude)
    return list(new)


def _check_finite(moves: list[_Move]) -> None:
    verdicts = defaultdict(list)
    for move in moves:
        verdicts[move.weights[0].device].append(move.fits())
    # One wait for each device. Meta tensors hold no numbers to check.
    if all(device.type == "meta" or torch.stack(fit).all() for device, fit in verdicts.items()):
        return
    if all(part.gradient.isfinite().all() for move in moves for part in move.parts):
        raise DivergenceError(
            "the step would leave a weight that is not finite, and was not taken: "
            "lower lr, or clip the gradients"
        )
    raise DivergenceError(
        "a gradient holds NaN or infinity, so the step was not taken: check the data, or lower lr"
    )


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    lr = _checked_number("lr", options["lr"], zero=True)
    # Plain floats, since torch.load refuses NumPy's. Schedulers update a tensor lr in place.
    options["lr"] = options["lr"] if isinstance(options["lr"], torch.Tensor) else lr
    options["magnitude"] = _checked_number("magnitude", options["magnitude"], zero=False)
    return options


def _checked_number(name: str, value: Any, *, zero: bool) -> float:
    number = value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value
    if not isinstance(number, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not math.isfinite(number) or number < 0 or (number == 0 and not zero):
        bound = "at least 0" if zero else "above 0"
        raise ValueError(f"{name} must be finite and {bound}, got {value!r}")
    return float(number)
