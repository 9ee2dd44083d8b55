"""What scikit-learn's own validation leaves out, or would change."""

import copy
import numbers
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, check_array
from sklearn.utils.validation import validate_data

from egd._types import Floats, Integers, Label
from egd.features import frames
from egd.features.base_reader import Features, Reader
from egd.features.matrices import as_csr

Table: TypeAlias = Any  # a matrix, or whatever batch the features take
Column: TypeAlias = Any  # of labels: a sequence, an array, or a column of a frame

# What scikit-learn and NumPy say of a gap, a string, a date, and a list of dicts.
_NOT_NUMBERS = re.compile(r"contains NaN|string|datetime|could not be promoted|array=\[\{")


class Data(NamedTuple):
    X: Table
    y: np.ndarray
    weight: Floats


def checked_inputs(estimator: BaseEstimator, X: Table, features: Features, reset: bool) -> Table:
    """Check what is not for the features to check, and note the columns if ``reset``."""
    X = frames.without_index(list(X) if isinstance(X, Iterator) else X)
    first = X[0] if isinstance(X, list | tuple) and X else None
    by_name = frames.is_frame(X) or isinstance(first, Mapping)
    if features is None or (isinstance(features, str) and not by_name):
        return _numeric(estimator, X, reset, gaps=features is not None)
    if reset:
        vars(estimator).pop("n_features_in_", None)
        vars(estimator).pop("feature_names_in_", None)
        if hasattr(X, "shape"):  # and so has columns, which dicts have not
            validate_data(estimator, _known(X), skip_check_array=True)
    return X


def _numeric(estimator: BaseEstimator, X: Table, reset: bool, gaps: bool) -> Table:
    """Check a matrix of numbers. If it is a raw table, say how to pass one."""
    try:
        if frames.is_frame(X) and not frames.is_pandas(X):
            frames.check_no_dates(X, "X")
        options = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan" if gaps else True}
        X = validate_data(estimator, checked_matrix(_known(X)), reset=reset, **options)
        if X.dtype.kind == "M":
            raise TypeError(f"X must hold real numbers, got {X.dtype}")
        return X
    except (TypeError, ValueError) as error:
        if not _NOT_NUMBERS.search(str(error)):
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"{str(error).splitlines()[0].rstrip('.:')}. For strings, dates or gaps, give a frame "
            f"or dicts to {type(estimator).__name__}(features='tiles'), or features=egd.Hashed()"
        ) from error


def _known(X: Table) -> Table:
    """Turn an Arrow record batch, whose columns scikit-learn cannot name, into a table."""
    if type(X).__name__ == "RecordBatch":
        return sys.modules["pyarrow"].Table.from_batches([X])
    return X


def rows_of(X: Table, rows: Integers) -> Table:
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[rows]  # far quicker than scikit-learn's helper
    return X.take(rows) if hasattr(X, "itercolumns") else _safe_indexing(X, rows)


def encoded(reader: Reader, X: Table) -> sparse.csr_array:
    """Return the feature vectors that a reader makes of a batch."""
    batch = reader.batch(X, "X")
    batch.check()
    rows = batch.sparse(0, batch.length)
    return sparse.csr_array(
        (rows.values, rows.indices, rows.bounds), (rows.length, reader.n_features)
    )


def checked_matrix(X: Table) -> Table:
    """Refuse a sparse matrix with a bad index, which SciPy would follow out of bounds."""
    if sparse.issparse(X) and X.ndim == 2:
        X = copy.copy(as_csr(X, "X"))  # the check may replace the matrix's arrays
        X.check_format(full_check=True)
    return X


def checked_weight(sample_weight: ArrayLike | None, n: int, name: str = "sample_weight") -> Floats:
    if sample_weight is None or isinstance(sample_weight, numbers.Number):
        sample_weight = np.full(n, 1.0 if sample_weight is None else sample_weight)
    weight = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name=name
    )
    if weight.shape != (n,):
        raise ValueError(f"{name} must have shape {(n,)}, got {weight.shape}")
    return weight


def by_column(estimator: BaseEstimator, name: str) -> np.ndarray:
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


def exact_labels(y: Column) -> Column:
    """Keep as objects the labels that NumPy would change: enums, huge integers and mixtures."""
    if hasattr(y, "to_pylist"):
        y = y.to_pylist()  # NumPy would turn a gap in Arrow's categories into one of them
    elif hasattr(y, "to_list") and not isinstance(y.dtype, np.dtype):
        y = y.to_list()  # a nullable column would be turned into floats
    if not isinstance(y, list | tuple):
        return y
    array = np.asarray(y)
    return array if array.ndim != 1 or array.tolist() == list(y) else np.fromiter(y, object)


def distinct_labels(y: Column) -> np.ndarray:
    labels = np.asarray(exact_labels(y))
    try:
        return np.unique(labels)
    except TypeError:  # they have no order of their own
        return np.fromiter(sorted(set(labels.tolist()), key=repr), object)


def class_weights(class_weight: object, classes: list[Label], totals: np.ndarray) -> Floats:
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
