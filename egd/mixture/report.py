"""A mixture's run beside what would have been best in hindsight."""

from typing import TYPE_CHECKING

import numpy as np

from egd._errors import require
from egd._types import Floats, Label
from egd.mixture.kernels import LARGEST

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Matplotlib's colours, less its grey, for the experts with the largest shares.
_COLORS, _GREY = [f"C{k}" for k in range(10) if k != 7], "0.8"


class MixtureReport:
    """What `Mixture.report` returns.

    A loss is the squared error, or the pinball loss. Rows in which all are asleep are left out.
    The best expert and the best fixed mix forecast the awake experts' mean in place of a sleeper.

    Attributes
    ----------
    losses : dict
        The mean loss of ``"mixture"``, ``"uniform"``, ``"best expert"`` and ``"best fixed mix"``.
    experts : tuple
        The names, in the order of the columns below.
    best_expert
        The name of the best one.
    best_mix : dict
        The shares of the best fixed mix.
    predictions : ndarray of shape (rows,)
        What the mixture forecast.
    shares : ndarray of shape (rows, experts)
        The shares behind that.
    regret : ndarray of shape (rows, experts)
        The mixture's loss so far less each expert's, over the rows in which that one was awake.
    """

    def __init__(
        self,
        experts: tuple[Label, ...],
        X: Floats,
        y: Floats,
        predictions: Floats,
        shares: Floats,
        quantile: float,
    ) -> None:
        self.experts, self.predictions, self.shares = experts, predictions, shares
        scored = ~np.isnan(predictions)
        if not scored.any():
            raise ValueError("X has no forecast, so there is nothing to report")
        errors = np.clip(X - y[:, None], -LARGEST, LARGEST)
        own = _loss(np.clip(predictions - y, -LARGEST, LARGEST), quantile)
        self.regret = np.nancumsum(own[:, None] - _loss(errors, quantile), axis=0)
        uniform = np.nanmean(errors[scored], axis=1)
        errors = np.where(np.isnan(errors[scored]), uniform[:, None], errors[scored])
        each, best_mix = _loss(errors, quantile).mean(axis=0), _best_mix(errors, quantile)
        self.best_expert = experts[each.argmin()]
        self.best_mix = dict(zip(experts, best_mix.tolist(), strict=True))
        self.losses = {
            "mixture": float(own[scored].mean()),
            "uniform": float(_loss(uniform, quantile).mean()),
            "best expert": float(each.min()),
            "best fixed mix": float(_loss(errors @ best_mix, quantile).mean()),
        }

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the shares over time, and the regrets beneath them. Needs the ``plot`` extra.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; its lower half becomes the axes of the regrets. By default, the current
            axes.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the shares.
        """
        if ax is None:
            ax = require("matplotlib.pyplot", "plot").gca()
        if (place := ax.get_subplotspec()) is None:
            raise ValueError("ax must be a subplot, since it is split in two")
        halves = place.subgridspec(2, 1)
        ax.set_subplotspec(halves[0])
        below = ax.figure.add_subplot(halves[1], sharex=ax)
        named, others = np.split(
            np.argsort(-self.shares.sum(axis=0), kind="stable"), [len(_COLORS)]
        )
        labels = [str(self.experts[k]) for k in named]
        labels += [f"{len(others)} others"] if len(others) else []
        colors = [*_COLORS[: len(named)], _GREY]
        # Means over stretches of rows, since quick shares would draw as a blur.
        starts = np.arange(0, len(self.shares), -(-len(self.shares) // 200))
        shares = np.add.reduceat(self.shares, starts)
        shares /= np.diff(starts, append=len(self.shares))[:, None]
        layers = [*shares[:, named].T, shares[:, others].sum(axis=1)][: len(labels)]
        ax.stackplot(starts, layers, labels=labels, colors=colors)
        ax.set(ylabel="share", ylim=(0, 1))
        ax.tick_params(labelbottom=False)
        for k, color in [*((k, _GREY) for k in others), *zip(named, colors, strict=False)]:
            below.plot(self.regret[:, k], color=color)
        below.legend(*ax.get_legend_handles_labels(), loc="lower left", fontsize="small")
        below.axhline(0, color="black", linewidth=0.8)
        below.set(xlabel="row", ylabel="regret", xlim=(0, max(1, len(self.shares) - 1)))
        # A hopeless expert would flatten every other line.
        close = self.regret[:, self.regret[-1] >= np.median(self.regret[-1])]
        if (reach := 2 * np.abs(close).max()) > 0:
            below.set_ylim(*np.clip(below.get_ylim(), -reach, reach))
        return ax

    def __repr__(self) -> str:
        losses = ", ".join(f"{name} {loss:.4g}" for name, loss in self.losses.items())
        return f"<Mean losses over {len(self.predictions)} rows: {losses}>"


def _loss(errors: Floats, quantile: float) -> Floats:
    return errors * ((errors > 0) - quantile) if quantile else errors**2


def _best_mix(errors: Floats, quantile: float) -> Floats:
    """Minimise the mean loss of ``errors @ w`` on the simplex, by Newton's method on a barrier.

    The pinball loss's kink is rounded off over a width that shrinks with the barrier.
    """
    n, each = errors.shape[1], _loss(errors, quantile).mean(axis=0)
    candidates = [np.eye(1, n, each.argmin())[0], np.full(n, 1 / n)]
    if each.min() > 0:
        sizes = each if quantile else np.sqrt(each)
        E, w = errors / sizes.min(), sizes.min() / sizes / (sizes.min() / sizes).sum()
        for barrier in 10.0 ** -np.arange(1, 11):
            for _ in range(30):
                value, slopes, curvatures = _smoothed(E, w, quantile, barrier)
                A = E * w  # the step is relative to w, which keeps the system well scaled
                gradient = slopes @ A / len(A) - barrier
                hessian = (A.T * curvatures) @ A / len(A) + barrier * np.eye(n)
                system = np.block([[hessian, w[:, None]], [w, np.zeros(1)]])
                move = np.linalg.lstsq(system, np.append(-gradient, 0), rcond=None)[0][:n]
                if -gradient @ move < 0.1 * barrier:
                    break
                move *= min(1, 0.99 / max(-move.min(), 0.99))
                while (
                    _smoothed(E, w + w * move, quantile, barrier)[0] > value + gradient @ move / 4
                ):
                    move /= 2
                w = w + w * move
        candidates.append(w / w.sum())
    return min(candidates, key=lambda w: _loss(errors @ w, quantile).mean())


def _smoothed(
    E: Floats, w: Floats, quantile: float, barrier: float
) -> tuple[float, Floats, Floats]:
    """Return the objective, and the first two derivatives of each row's loss."""
    e, wall = E @ w, -barrier * np.log(w).sum()
    if not quantile:
        return np.mean(e**2) + wall, 2 * e, np.full(len(e), 2.0)
    size = np.hypot(e, barrier)
    value = np.mean(size / 2 + (0.5 - quantile) * e) + wall
    return value, e / size / 2 + 0.5 - quantile, (barrier / size) ** 2 / size / 2
