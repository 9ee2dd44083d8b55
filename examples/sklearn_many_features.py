"""
Classification with many features, in scikit-learn
==================================================

The Wisconsin breast-cancer data (Wolberg, Street and Mangasarian; bundled with scikit-learn) has
569 rows and 30 measurements. Here they are hidden among up to 10,000 useless columns, each a real
column with its rows shuffled. Four classifiers, none of them tuned, are scored on rows that they
have not seen. The one with an L1 penalty is the usual tool for this job.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import egd
from egd.sklearn import EGClassifier

MODELS = {
    "EGClassifier": EGClassifier(),
    "SGDClassifier": SGDClassifier(random_state=0),
    "LogisticRegression": LogisticRegression(),
    "LinearSVC, L1": LinearSVC(penalty="l1", max_iter=10_000, random_state=0),
}


def accuracy(model: str, useless: int, seed: int) -> float:
    X, y = load_breast_cancer(return_X_y=True)
    rng = np.random.default_rng(seed)
    X = np.hstack([X, rng.permuted(X[:, rng.integers(X.shape[1], size=useless)], axis=0)])
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=seed)
    pipeline = make_pipeline(StandardScaler(), MODELS[model])
    return pipeline.fit(X_train, y_train).score(X_test, y_test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer columns and seeds")
    quick = parser.parse_args().quick
    useless = [10, 100, 1000] if quick else [10, 100, 1000, 10_000]
    grid = {"model": list(MODELS), "useless": useless}
    result = egd.sweep(accuracy, grid, seeds=3 if quick else 10, n_jobs=1 if quick else -1)

    print(f"Test accuracy, with 95% intervals over {len(result.seeds)} splits")
    print(f"{'useless columns':<20}" + "".join(f"{n:>16,}" for n in useless))
    for model, means, margins in zip(MODELS, result.mean(), result.margin(), strict=True):
        cells = (f"{mean:.3f} ± {margin:.3f}" for mean, margin in zip(means, margins, strict=True))
        print(f"{model:<20}" + "".join(f"{cell:>16}" for cell in cells))

    ax = result.plot("useless", ax=plt.subplots(layout="constrained")[1])
    ax.set(xlabel="useless columns", ylabel="test accuracy", title="30 real columns among many")
    plt.savefig("sklearn_many_features.png", dpi=120)


if __name__ == "__main__":
    main()
