"""The linear regressor against scikit-learn, Vowpal Wabbit and river."""

import copy
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import vowpalwabbit
from river import linear_model, optim
from sklearn.linear_model import SGDRegressor
from timing import Contender, compare, race, report, updaters

import egd

Matrix = np.ndarray | scipy.sparse.sparray | scipy.sparse.spmatrix


def dense_task(rows: int, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (rows, inputs))
    return X, X[:, 0] - X[:, 1] + X[:, 2] + rng.normal(0, 0.3, rows)


def sparse_task(rows: int, features: int, active: int = 50) -> tuple[Any, np.ndarray]:
    """Scatter the non-zeros evenly, which is the worst case for the caches."""
    rng = np.random.default_rng(0)
    band = features // active
    indices = rng.integers(band, size=(rows, active)) + band * np.arange(active)
    values = rng.uniform(-1, 1, indices.size)
    bounds = active * np.arange(rows + 1, dtype=np.int32)
    X = scipy.sparse.csr_matrix(
        (values, indices.ravel().astype(np.int32), bounds), (rows, features)
    )
    return X, X @ rng.normal(0, 0.3, features) + rng.normal(0, 0.3, rows)


def _left(predict: Callable[[Any, Any], Any], X: Matrix, y: np.ndarray) -> Callable[[Any], float]:
    """Look at rows from the whole stream, since an average does not favour the last ones."""
    some = slice(None, None, len(y) // 200)
    return lambda model: np.mean((predict(model, X[some]) - y[some]) ** 2) / np.mean(y**2)


def regressor(X: Matrix, y: np.ndarray, updater: egd.Updater) -> Contender:
    return Contender(
        lambda: egd.LinearRegressor(X.shape[1], updater),
        lambda model: len(model.learn_many(X, y)),
        _left(egd.LinearRegressor.predict_many, X, y),
    )


def _one_epoch(X: Matrix, y: np.ndarray, step: float, magnitude: float) -> dict[str, Contender]:
    def fit(model: SGDRegressor) -> int:
        model.fit(X, y)
        return len(y)

    settings = {"learning_rate": "constant", "penalty": None, "shuffle": False, "tol": None}
    peer = Contender(
        lambda: SGDRegressor(eta0=step, max_iter=1, **settings),
        fit,
        _left(SGDRegressor.predict, X, y),
    )
    ours = updaters(step, step / (2 * magnitude), magnitude) | {"EG adagrad": egd.EG("adagrad")}
    return {"SGDRegressor": peer} | {name: regressor(X, y, u) for name, u in ours.items()}


def dense(repeats: int) -> None:
    for rows, inputs in ((200_000, 100), (20_000, 1000)):
        X, y = dense_task(rows, inputs)
        contenders = _one_epoch(X, y, 0.3 / inputs, 1 / inputs)
        contenders["EG, float32 input"] = regressor(
            X.astype(np.float32), y, contenders["EG"].make().updater
        )
        contenders["X @ w"] = Contender(X[0].copy, lambda w, X=X: len(X @ w))
        seconds = race(f"Dense learn_many, {inputs:,} inputs, a row", contenders, repeats)
        compare(seconds, "SGDRegressor", gd=2.5, eg=1.5, defaults=1.3 if inputs > 100 else 0.5)
        ratio = seconds["SGDRegressor"] / seconds["EG adagrad"]
        report("EG adagrad / SGDRegressor, throughput", ratio, at_least=1)
        aim = 1.5 if inputs == 1000 else None
        report("GD / X @ w, time", seconds["GD"] / seconds["X @ w"], at_most=aim)


def _from_cache_file(X: Matrix, y: np.ndarray, folder: Path) -> Contender:
    """Vowpal Wabbit's defaults, reading its own binary form of the rows, which it writes first."""
    text = folder / "rows.txt"
    with text.open("w") as file:
        for start, stop, target in zip(X.indptr, X.indptr[1:], y, strict=False):
            pairs = zip(X.indices[start:stop].tolist(), X.data[start:stop].tolist(), strict=True)
            print(target, "|", *(f"{i}:{x:.6g}" for i, x in pairs), file=file)

    def run(_: None) -> int:
        model = vowpalwabbit.Workspace(arg_list=["--quiet", "-b", "20", "-c", "-d", str(text)])
        rows = int(model.get_weighted_examples())
        model.finish()
        return rows

    return Contender(lambda: None, run)


def sparse(repeats: int) -> None:
    X, y = sparse_task(200_000, 1_000_000)
    title = "Sparse learn_many, a million features, 50 non-zeros, a row"
    with tempfile.TemporaryDirectory() as folder:
        peer = {"Vowpal Wabbit": _from_cache_file(X, y, Path(folder))}
        seconds = race(title, _one_epoch(X, y, 0.02, 0.3) | peer, repeats)
    compare(seconds, "SGDRegressor", gd=None, eg=1, defaults=0.6)
    ratio = seconds["SGDRegressor"] / seconds["EG adagrad"]
    report("EG adagrad / SGDRegressor, throughput", ratio, at_least=1)
    ratio = seconds["Vowpal Wabbit"] / seconds["EG auto"]
    report("EG auto / Vowpal Wabbit, throughput", ratio, at_least=3)


def serving(repeats: int) -> None:
    tasks = {
        "100 dense inputs": (dense_task(200_000, 100), 0.8),
        "1,000 dense inputs": (dense_task(20_000, 1000), 0.8),
        "50 non-zeros of a million": (sparse_task(200_000, 1_000_000), 0.4),
    }
    for name, ((X, y), target) in tasks.items():
        model = egd.LinearRegressor(X.shape[1])
        model.learn_many(X, y)
        contenders = {
            "X @ coef": Contender(model.coef.copy, lambda coef, X=X: len(X @ coef)),
            "predict_many": Contender(lambda m=model: m, lambda m, X=X: len(m.predict_many(X))),
        }
        peer, ours = race(f"predict_many, {name}, a row", contenders, repeats).values()
        report("predict_many / X @ coef, throughput", peer / ours, at_least=target)


def to_a_loss(repeats: int) -> None:
    """Time both at their defaults, on as many rows as bring them near the noise's error."""
    rng = np.random.default_rng(0)
    for name, inputs, shared in ("100", 100, 0), ("100 correlated", 100, 2), ("1,000", 1000, 0):
        X = rng.normal(size=(20_000_000 // inputs, inputs))
        X = (X + shared * rng.normal(size=(len(X), 1))) / np.hypot(1, shared)
        truth = X[:, :10] @ rng.normal(size=10)
        y = truth + rng.normal(size=len(X))
        learners = {
            "SGDRegressor": (SGDRegressor, SGDRegressor.partial_fit),
            "defaults": (lambda n=inputs: egd.LinearRegressor(n), egd.LinearRegressor.learn_many),
        }
        for excess in 0.05, 0.02:
            found = {key: _until(excess, *own, X, y, truth) for key, own in learners.items()}
            title = f"To within {excess:.0%} of the least squared error, {name} inputs, in all"
            if all(found.values()):
                peer, ours = race(title, found, repeats).values()
                report("SGDRegressor / defaults, time", peer / ours)
            else:
                print(f"\n{title}\n  never reached by", *(key for key in found if not found[key]))


def _until(
    excess: float,
    make: Callable[[], Any],
    learn: Callable[..., Any],
    X: np.ndarray,
    y: np.ndarray,
    truth: np.ndarray,
) -> Contender | None:
    """Return a contender that learns as many rows as it needs, in up to 20 passes."""
    model, parts, seen = make(), [], 0
    while seen < 20 * len(y):
        start = seen % (len(y) - 1000)  # the last rows are held out
        parts.append(slice(start, min(start + 1000 + seen // 4, len(y) - 1000)))
        seen += parts[-1].stop - start
        learn(model, X[parts[-1]], y[parts[-1]])
        predict = model.predict_many if isinstance(model, egd.LinearRegressor) else model.predict
        if np.mean((predict(X[-1000:]) - truth[-1000:]) ** 2) < excess:
            return Contender(make, lambda m: bool([learn(m, X[part], y[part]) for part in parts]))
    return None


def _feed(learn: Callable[..., Any], examples: list[tuple[Any, float]]) -> int:
    for x, target in examples:
        learn(x, target)
    return len(examples)


def _one_by_one(
    X: np.ndarray, y: np.ndarray, peer: Callable[[], Any], ours: dict[str, egd.Updater]
) -> dict[str, Contender]:
    arrays = list(zip(X, y.tolist(), strict=True))
    dicts = [(dict(enumerate(x.tolist())), target) for x, target in arrays]
    contenders = {
        "river": Contender(
            peer,
            lambda model: _feed(model.learn_one, dicts),
            _left(lambda model, rows: [model.predict_one(dict(enumerate(x))) for x in rows], X, y),
        )
    }
    for name, updater in ours.items():
        contenders[name] = regressor(X, y, updater)._replace(run=lambda m: _feed(m.learn, arrays))
    return contenders


def bayesian(repeats: int) -> None:
    peer = linear_model.BayesianLinearRegression
    contenders = _one_by_one(*dense_task(4000, 30), peer, {"defaults": egd.EG()})
    river, ours = race("learn, one sample of 30 inputs", contenders, repeats).values()
    report("defaults / river's Bayesian, throughput", river / ours, at_least=6)


def zeros(repeats: int) -> None:
    X, y = dense_task(100_000, 20)

    def after(rows: int, updater: egd.Updater) -> Contender:
        model = egd.LinearRegressor(20, updater)
        model.learn_many(X, y)
        for _ in range(rows // len(y)):
            model.learn_many(X, 0 * y)
        return Contender(
            lambda: copy.deepcopy(model), lambda m: len(m.learn_many(X, y * (not rows)))
        )

    for name, updater in updaters(0.015, 0.15, 0.05).items():
        contenders = {"before": after(0, updater), "after": after(2_000_000, updater)}
        before, late = race(
            f"{name} and 2,000,000 zero targets, a row", contenders, repeats
        ).values()
        report("after / before, time", late / before, at_most=1.5)


def single(repeats: int) -> None:
    contenders = _one_by_one(
        *dense_task(4000, 100),
        lambda: linear_model.LinearRegression(optim.SGD(0.0015)),
        updaters(0.003, 0.15, 0.01),
    )
    compare(
        race("learn, one sample of 100 inputs", contenders, repeats),
        "river",
        gd=10,
        eg=10,
        defaults=8,
    )
