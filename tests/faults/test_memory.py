"""A learner that would not fit in memory is refused before it takes any."""

import os
import tracemalloc

import numpy as np
import pytest

import egd
from egd import _checks

WIDTH = 50_000


@pytest.mark.skipif(not hasattr(os, "sysconf"), reason="the guard cannot read this memory's size")
@pytest.mark.parametrize(
    "build",
    [
        lambda: egd.LinearRegressor(WIDTH),
        lambda: egd.LinearRegressor(WIDTH, egd.EG(1e-6)),
        *(
            pytest.param(build, marks=pytest.mark.slow)
            for build in (
                lambda: egd.LinearRegressor(WIDTH, l1=0.1),
                lambda: egd.LinearClassifier(WIDTH, egd.EGNormalized(total=1), classes=range(3)),
                lambda: egd.LinearRegressor(WIDTH, egd.EG(1e-6), average=True),
                lambda: egd.LinearRegressor(WIDTH, loss="quantile", quantile=[0.1, 0.5, 0.9]),
                lambda: egd.Network((WIDTH, 2, 1)),
            )
        ),
    ],
)
def test_the_guard_knows_the_peak(build, monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(70, WIDTH)), np.arange(70) % 2

    def use():
        model = build()
        model.learn_many(X, y)
        return np.ravel(model.weights)[0].value

    use()  # so that compiling is not counted
    tracemalloc.start()
    use()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    memory = {"SC_PAGE_SIZE": 1, "SC_PHYS_PAGES": 3 * peak}
    monkeypatch.setattr(os, "sysconf", memory.get)
    build()
    memory["SC_PHYS_PAGES"] = peak
    with pytest.raises(ValueError, match="fit in memory"):
        use()  # a wide table of several outputs is refused only as it grows


@pytest.mark.parametrize("cap", ["RLIMIT_AS", "RLIMIT_DATA", "container"])
def test_the_guard_knows_a_cap_on_memory(cap, monkeypatch):
    import resource

    if cap == "container":
        monkeypatch.setattr(_checks, "_container_memory", lambda: 2**20)
    else:
        limits = {getattr(resource, cap): (2**20, -1)}
        monkeypatch.setattr(resource, "getrlimit", lambda kind: limits.get(kind, (-1, -1)))
    _checks.fits_in_memory(2**17, 8, "it")
    with pytest.raises(ValueError, match="at most 131,072 fit in memory here; do less"):
        _checks.fits_in_memory(2**17 + 1, 8, "it", "do less")
