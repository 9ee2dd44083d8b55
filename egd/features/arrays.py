"""Dense input, however it is held, as the arrays that kernels need."""

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step

from egd import _checks
from egd._checks import FLOAT
from egd._types import Floats
from egd.features.frames import Frame, check_no_dates, is_frame, is_pandas

_FLOAT32 = np.dtype(np.float32)


def as_vector(value: object, name: str, length: int) -> Floats:
    """Return one state or feature vector as kernels need it. It may still hold NaN."""
    if type(value) is ndarray:
        if value.dtype is _FLOAT32:  # as Gymnasium's observations are
            value = value.astype(FLOAT)
        if value.dtype is FLOAT and value.strides == (8,) and len(value) == length:
            return value
    value = _checks.real_array(value, name)
    if value.shape != (length,) and (value.ndim or length != 1):
        raise ValueError(f"{name} must have shape ({length},), got {value.shape}")
    return np.ascontiguousarray(value, FLOAT)


def as_matrix(value: Frame, name: str, width: int) -> np.ndarray:
    """Return a batch of vectors in its own dtype and layout. It may still hold NaN."""
    if isinstance(value, list | tuple):
        for row, item in enumerate(value):
            if hasattr(item, "__len__") and np.ndim(item) and len(item) != width:
                raise ValueError(f"{name} must have {width} columns, got {len(item)} in row {row}")
    elif is_pandas(value) and value.ndim == 2 and _mixes_numbers(set(value.dtypes)):
        value = value.astype(FLOAT)  # NumPy would make a Python object of each cell
    elif is_frame(value) and not is_pandas(value):
        check_no_dates(value, name)
    array = _checks.real_array(value, name, batch=True)
    if array.ndim == 1 and (width == 1 or not array.size):
        array = array.reshape(len(array), width)
    if array.ndim != 2 or array.shape[1] != width:
        raise ValueError(f"{name} must have shape (rows, {width}), got {array.shape}")
    return array


def _mixes_numbers(dtypes: set[np.dtype]) -> bool:
    plain = len(dtypes) == 1 and all(isinstance(dtype, np.dtype) for dtype in dtypes)
    return not plain and all(dtype.kind in "biuf" for dtype in dtypes)
