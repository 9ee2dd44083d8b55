"""What scikit-learn's own validation leaves out, or would change."""

import copy
import numbers
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from egd.features.matrices import as_csr
from egd.features.reader import reader_for

# What scikit-learn and NumPy say of a gap, a string, a date, and a list of dicts.
_NOT_NUMBERS = re.compile(r"contains NaN|string|datetime|could not be promoted|array=\[\{")


class Data(NamedTuple):
    X: Any  # a matrix, or whatever the features take
    y: np.ndarray
    weight: np.ndarray


def numeric(estimator: Any, X: Any, reset: bool) -> Any:
    """Check a matrix of numbers. If it is a raw table, say how to pass one."""
    try:
        X = validate_data(estimator, checked_matrix(X), accept_sparse="csr", reset=reset)
        if X.dtype.kind == "M":
            raise TypeError(f"X must hold real numbers, got {X.dtype}")
        return X
    except (TypeError, ValueError) as error:
        if not _NOT_NUMBERS.search(str(error)):
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"{str(error).splitlines()[0].rstrip('.:')}. For a frame or dicts with strings, dates "
            f"or gaps, use {type(estimator).__name__}(features=egd.Hashed())"
        ) from error


def raw(estimator: Any, X: Any, reset: bool) -> Any:
    """Check a batch for the estimator's features, before any slice of it is learned."""
    if not callable(estimator.features):
        raise TypeError(f"features must be None or a coder, got {estimator.features!r}")
    X = list(X) if isinstance(X, Iterator) else X
    if reset:
        reader_for(estimator.features).batch(X, "X").check()
        for name in {"n_features_in_", "feature_names_in_"} & {*vars(estimator)}:
            delattr(estimator, name)
        if hasattr(X, "shape"):  # and so has columns, which dicts have not
            validate_data(estimator, X, skip_check_array=True)
    return X


def encoded(learner: Any, X: Any) -> sparse.csr_array:
    """Return the feature vectors that a learner makes of a batch, with its gaps filled in."""
    reader = learner._reader
    with learner._lock:
        batch = reader.batch(X, "X")
        batch.check()
        bounds, indices, values = batch.sparse(0, batch.length)
    return sparse.csr_array((values, indices, bounds), (batch.length, reader.n_features))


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
