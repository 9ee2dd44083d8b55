"""Score the estimators' defaults beside standardised SGD on scikit-learn's bundled data sets."""

import warnings

import numpy as np
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from egd.sklearn import EGClassifier, EGRegressor

REPEATS = 3


def score(cls: type, scaled: bool, X: np.ndarray, y: np.ndarray) -> float:
    """Return the accuracy or R² of five-fold predictions, averaged over the repeats."""
    metric = r2_score if cls in (EGRegressor, SGDRegressor) else accuracy_score
    scores = []
    for seed in range(REPEATS):
        model = make_pipeline(StandardScaler() if scaled else "passthrough", cls(random_state=seed))
        folds = KFold(5, shuffle=True, random_state=seed)
        scores.append(metric(y, cross_val_predict(model, X, y, cv=folds)))
    return float(np.mean(scores))


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    tasks = {
        name: (SGDClassifier, EGClassifier, *getattr(datasets, f"load_{name}")(return_X_y=True))
        for name in ("iris", "wine", "breast_cancer", "digits")
    }
    diabetes = datasets.load_diabetes(return_X_y=True, scaled=False)
    tasks["diabetes"] = (SGDRegressor, EGRegressor, *diabetes)
    linnerud = datasets.load_linnerud()
    for name, y in zip(linnerud.target_names, linnerud.target.T, strict=True):
        tasks[f"linnerud, {name.lower()}"] = (SGDRegressor, EGRegressor, linnerud.data, y)

    print("| Data set | SGD, standardised | EG, raw |\n|---|--:|--:|")
    for name, (sgd, ours, X, y) in tasks.items():
        scores = score(sgd, True, X, y), score(ours, False, X, y)
        print(f"| {name} | " + " | ".join(f"{value:.3f}" for value in scores) + " |", flush=True)


if __name__ == "__main__":
    main()
