"""What scikit-learn's own validation leaves out, or would change."""

import copy
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from egd._features.matrices import as_csr


def checked_matrix(X: Any) -> Any:
    """Refuse a sparse matrix with a bad index, which SciPy would follow out of bounds."""
    if sparse.issparse(X) and X.ndim == 2:
        X = copy.copy(as_csr(X, "X"))  # the check may replace the matrix's arrays
        X.check_format(full_check=True)
    return X


def checked_weight(sample_weight: Any, n: int, name: str = "sample_weight") -> np.ndarray:
    if sample_weight is None or isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n, 1.0 if sample_weight is None else sample_weight)
    weight = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name=name
    )
    if weight.shape != (n,):
        raise ValueError(f"{name} must have shape {(n,)}, got {weight.shape}")
    return weight


def by_column(estimator: Any, name: str) -> np.ndarray:
    """Return an attribute as an array. If it names its columns, put them in the order of ``X``."""
    value = getattr(estimator, name)
    columns = list(getattr(estimator, "feature_names_in_", ()))
    keys = list(value.keys()) if hasattr(value, "keys") else []
    if columns and keys and all(isinstance(key, str) for key in keys):
        if missing := set(columns) - set(keys):
            raise ValueError(f"{name} has no value for the columns {sorted(missing)}")
        return np.array([value[column] for column in columns]).T
    if isinstance(value, Mapping):
        raise ValueError(f"{name} can be a mapping only from the names of the columns of X")
    return np.asarray(value)


def exact_labels(y: Any) -> Any:
    """Keep as objects the labels that NumPy would change: enums, huge integers and mixtures."""
    if hasattr(y, "to_list") and not isinstance(y.dtype, np.dtype):
        y = y.to_list()  # a nullable column would be turned into floats
    if not isinstance(y, list | tuple):
        return y
    array = np.asarray(y)
    return array if array.ndim != 1 or array.tolist() == list(y) else np.fromiter(y, object)


def distinct_labels(y: Any) -> np.ndarray:
    labels = np.asarray(exact_labels(y))
    try:
        return np.unique(labels)
    except TypeError:  # they have no order of their own
        return np.fromiter(sorted(set(labels.tolist()), key=repr), object)


def class_weights(class_weight: Any, classes: list[Any], totals: np.ndarray) -> np.ndarray:
    """Return a weight for each class, given the total sample weight of each."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.mean() / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, got {class_weight!r}")
    # Spare keys are harmless once every class has one: a fold may lack a class.
    unknown = [label for label in class_weight if label not in classes]
    if unknown and not all(label in class_weight for label in classes):
        raise ValueError(f"class_weight has {unknown}, but the classes are {classes}")
    weights = [class_weight.get(label, 1.0) for label in classes]
    return checked_weight(weights, len(classes), "class_weight")
