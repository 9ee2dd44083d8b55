"""How a batch is going: the progress bar, and whether its order has spoiled the model."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from egd._types import Floats
from egd.supervised import losses
from egd.supervised.losses import Loss

LONG_BATCH = 1000  # rows
_RUNS = _RUN_LENGTH = 16  # the sample of such a batch: so many runs of so many rows
_MARGIN, _ERRORS = 0.05, 3.0  # to be worse is to lose by this share, and these standard errors


@contextlib.contextmanager
def progress_bar(
    shown: bool, loss: Loss, predictions: Floats, targets: Floats, weights: Floats
) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of rows done, and shows it with their mean loss."""
    if not shown:
        yield lambda done: None
        return
    from tqdm.auto import tqdm

    sums, start = np.zeros(2), 0

    def show(done: int) -> None:
        nonlocal start
        rows, start = slice(start, done), done
        with np.errstate(all="ignore"):
            name, found = loss.summary(predictions[rows], targets[rows])
            sums[:] += found.mean(axis=1) @ weights[rows], weights[rows].sum()
            bar.set_postfix({name: sums[0] / sums[1]}, refresh=False)
        bar.update(rows.stop - rows.start)

    with tqdm(total=len(targets), unit="row") as bar:
        yield show


def loses_to_a_constant(
    loss: Loss, predict: Callable[[int, int], Floats], targets: Floats, weights: Floats
) -> bool:
    """Say whether a model is clearly worse than a constant on a sample of a long batch."""
    starts = np.linspace(0, len(targets) - _RUN_LENGTH, _RUNS).astype(int)
    picks = (starts[:, None] + np.arange(_RUN_LENGTH)).ravel()
    outputs = np.concatenate([predict(start, start + _RUN_LENGTH) for start in starts.tolist()])
    with np.errstate(all="ignore"):
        constant = np.broadcast_to(_constant(loss, targets, weights, outputs), outputs.shape)
        own, usual = (loss.summary(each, targets[picks])[1] for each in (outputs, constant))
        shares = (own - usual) / (weights[picks] @ usual)  # so that each output counts alike
        excess = (shares.mean(axis=1) * weights[picks]).reshape(_RUNS, -1).sum(axis=1)
        # Neighbouring runs differ by chance alone, where distant ones differ by the order too.
        error = np.sqrt(_RUNS * np.mean(np.diff(excess) ** 2) / 2)
        return bool(excess.sum() > max(_MARGIN, _ERRORS * error))


def _constant(loss: Loss, targets: Floats, weights: Floats, outputs: Floats) -> Floats:
    if loss.kind == losses.LOGISTIC:
        return np.bincount(targets[:, 0].astype(int), weights, outputs.shape[1]) / weights.sum()
    if loss.kind in (losses.HUBER, losses.QUANTILE):
        return np.quantile(targets, loss.levels if targets.shape[1] == 1 else loss.levels[0], 0).T
    return weights @ targets / weights.sum()
