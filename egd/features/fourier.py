"""The Fourier basis."""

import math
from typing import Self

from numpy.typing import ArrayLike

from egd import _checks
from egd.features.coder import Coder, Setting
from egd.features.encoder import Encoder, Kind, strides_of
from egd.features.spaces import Space, bounds, space_bounds
from egd.storage.registry import register


@register
class Fourier(Coder):
    r"""Code a state in a box by cosines, which suits a smooth function of a few dimensions.

    With the state scaled to :math:`s \in [0, 1]^d`, there is a feature :math:`\cos(\pi c \cdot s)`
    for each :math:`c \in \{0, \dots, \text{order}\}^d`, the last dimension counting fastest.
    Inputs beyond the bounds are clipped. Call it with one state to get a `Sparse`.

    A learner on these features uses accumulating traces, unless it is given ``trace``.

    Parameters
    ----------
    low, high : float or array_like
        The bounds of each dimension.
    order : int
        The highest frequency. There are ``(order + 1)**d`` features, all of them active.

    References
    ----------
    Konidaris, Osentoski and Thomas (2011), Value function approximation in reinforcement learning
    using the Fourier basis.

    Examples
    --------
    >>> import egd
    >>> egd.Fourier(0, 3, order=2)(1).values
    array([ 1. ,  0.5, -0.5])
    """

    low, high, order = Setting(), Setting(), Setting()
    _size_advice = "lower the order, or Stack bases of a few dimensions each"
    _default_trace = "accumulating"  # every feature is marked at every step

    def __init__(self, low: ArrayLike, high: ArrayLike, order: int = 3) -> None:
        lows, highs = bounds(low, high)
        order = _checks.integer(order, "order", 0)
        counts = [order + 1] * len(lows)
        self._n_inputs, self._n_features = len(lows), math.prod(counts)
        what = f"a basis of order {order} in {len(lows)} dimensions"
        _checks.fits_in_memory(min(self._n_features, 2**63), 160, what, self._size_advice)
        axes = {"low": lows, "width": highs - lows, "count": counts, "stride": strides_of(counts)}
        self._encoder = Encoder.leaf(Kind.FOURIER, axes, n_active=self._n_features)
        self._settings = {"low": lows.tolist(), "high": highs.tolist(), "order": order}

    @classmethod
    def from_space(
        cls,
        space: Space,
        order: int = 3,
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
    ) -> Self:
        """Build a basis for a Gymnasium ``Box``.

        Parameters
        ----------
        space : gymnasium.spaces.Box
            The observation space.
        order : int
            The highest frequency.
        low, high : array_like, optional
            Bounds in place of the space's own. They are required where it is unbounded.

        Returns
        -------
        Fourier
            The coder.
        """
        return cls(*space_bounds(space, low, high), order)

    def __repr__(self) -> str:
        return f"Fourier({', '.join(f'{name}={item}' for name, item in self._saved().items())})"
