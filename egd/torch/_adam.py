"""Adam's direction, taken in the geometry of exponentiated gradient."""

import math

import torch
from torch.optim.optimizer import ParamsT

from egd._types import Settings
from egd.torch._base import Optimizer, checked_number
from egd.torch._batch import Adam, Entry
from egd.torch._step import Step

_SHARE = 0.3  # of a tensor's mean size at the start, which is its magnitude
# For a tensor that starts at 0. With the default lr, its first steps are those of Adam's default.
_MAGNITUDE_OF_ZEROS = 1 / 60


class EGAdam(Optimizer):
    r"""Adam's direction in the geometry of signed exponentiated gradient. It needs no tuning.

    With :math:`d` the step that Adam would take at a rate of 1, each weight moves to

    .. math:: w \leftarrow 2m \sinh\left(\operatorname{asinh}\frac{w}{2m} - a d\right).

    So a large weight changes by about the share :math:`a` of itself, and a small one as under
    Adam with the rate :math:`2ma`. The rate follows each tensor's scale, and then each weight's.

    Parameters
    ----------
    params : iterable
        Tensors, named tensors or parameter groups, as for any optimizer. A group can set any of
        the options below.
    lr : float, default 0.03
        The step size :math:`a`.
    betas : pair of floats, default (0.9, 0.999)
        How slowly the running means of the gradient and of its square forget.
    eps : float, default 1e-8
        Added to the root of the mean square. It must be above 0.
    magnitude : float, optional
        The scale :math:`m`. By default each tensor has its own: 0.3 of the mean size of its
        weights at its first step, or 1/60 if they are all 0.
    weight_decay : float, default 0
        Adds ``weight_decay * w`` to the gradient, as in `torch.optim.Adam`.
    maximize, foreach
        As for `EG`.

    Notes
    -----
    The state holds ``"step"``, ``"exp_avg"`` and ``"exp_avg_sq"`` as Adam's does, and the tensor's
    ``"magnitude"``. For bfloat16 and float16 parameters it is in float32, with a ``"master"``.

    Examples
    --------
    >>> import torch
    >>> import egd.torch
    >>> w = torch.zeros(3, requires_grad=True)
    >>> optimizer = egd.torch.EGAdam([w])
    >>> for _ in range(500):
    ...     optimizer.zero_grad()
    ...     (w - torch.tensor([1.0, 0.0, -2.0])).square().sum().backward()
    ...     optimizer.step()
    >>> w.detach().round(decimals=3)
    tensor([ 1.,  0., -2.])
    """

    _moments = "exp_avg", "exp_avg_sq"
    _foreign_options = (*Optimizer._foreign_options, "fused")

    def __init__(
        self,
        params: ParamsT,
        lr: float | torch.Tensor = 0.03,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        magnitude: float | None = None,
        weight_decay: float = 0.0,
        maximize: bool = False,
        foreach: bool | None = None,
    ) -> None:
        defaults: Settings = {"lr": lr, "betas": betas, "eps": eps, "magnitude": magnitude}
        defaults |= {"weight_decay": weight_decay, "maximize": maximize, "foreach": foreach}
        super().__init__(params, defaults)

    def _step(self) -> None:
        if torch.compiler.is_compiling():  # it would compile again for each step's number
            return torch.compiler.disable(self._step)()
        super()._step()
        stepped = {p for group in self.param_groups for p in group["params"] if p.grad is not None}
        for param in stepped:
            self.state[param]["step"] += 1

    def _add(self, step: Step, number: int, param: torch.Tensor, state: Settings) -> None:
        # Only now are the weights sure to have been loaded. Adam's own state has no magnitude.
        if not state["step"] or "magnitude" not in state:
            state["magnitude"] = _SHARE * _mean_size(param) or _MAGNITUDE_OF_ZEROS
        group, t = self.param_groups[number], int(state["step"]) + 1
        tensors = param, param.grad, *map(state.get, ("master", *self._moments))
        entry = Entry._make([*tensors, group["magnitude"] or state["magnitude"]])
        beta1, beta2 = map(float, group["betas"])
        # The running means start at 0. The correction for that goes into eps and the rate.
        root = math.sqrt(1 - beta2**t)
        adam = Adam(beta1, beta2, float(group["eps"]) * root, _longest(beta1, beta2))
        step.add(number, group, entry, adam, scale=root / (1 - beta1**t))

    def _state_of(self, param: torch.Tensor) -> Settings:
        state = self.state[param]
        if "exp_avg" not in state or state["exp_avg"].shape != param.shape:
            state.update(step=0, magnitude=_MAGNITUDE_OF_ZEROS)
        return super()._state_of(param)

    def _checked(self, options: Settings) -> Settings:
        given = options["betas"]
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise TypeError(f"betas must be a pair of numbers, got {given!r}")
        betas = tuple(checked_number("betas", beta, zero=True) for beta in given)
        if max(betas) >= 1:
            raise ValueError(f"betas must be below 1, got {given!r}")
        eps = checked_number("eps", options["eps"], zero=False)
        return super()._checked(options) | {"betas": betas, "eps": eps}


def _longest(beta1: float, beta2: float) -> float:
    """Bound the running mean over the root of the running square, by Cauchy and Schwarz."""
    if beta1**2 >= beta2:
        return math.inf
    return (1 - beta1) / math.sqrt((1 - beta2) * (1 - beta1**2 / beta2))


def _mean_size(param: torch.Tensor) -> float:
    if param.is_meta or not param.numel():
        return 0.0
    total = torch.linalg.vector_norm(param, 1, dtype=torch.promote_types(param.dtype, torch.float))
    return float(total.full_tensor() if hasattr(total, "full_tensor") else total) / param.numel()
