"""The progress bar of ``learn_many``."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from egd.supervised.losses import Loss


@contextlib.contextmanager
def progress_bar(
    shown: bool, loss: Loss, predictions: np.ndarray, targets: np.ndarray, weights: np.ndarray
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
            name, losses = loss.summary(predictions[rows], targets[rows])
            sums[:] += losses.mean(axis=1) @ weights[rows], weights[rows].sum()
            bar.set_postfix({name: sums[0] / sums[1]}, refresh=False)
        bar.update(rows.stop - rows.start)

    with tqdm(total=len(targets), unit="row") as bar:
        yield show
