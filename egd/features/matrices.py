"""SciPy's sparse matrices, whose conversions trust their indices and crash on a bad one."""

from typing import Any, TypeAlias

from egd._types import Integers

Matrix: TypeAlias = Any  # of SciPy, in any format


def as_csr(X: Matrix, name: str) -> Matrix:
    """Return a matrix as CSR. The indices of one that is CSR already are left to the caller."""
    if X.format == "csr":
        return X
    if X.format == "coo":
        coords = X.coords if hasattr(X, "coords") else (X.row, X.col)
        for axis, indices in enumerate(coords):
            _fits(len(indices) == len(X.data), name, "its indices and values differ in number")
            _check_range(indices, X.shape[axis], axis == X.ndim - 1, name)
    elif X.format == "csc":
        _check_range(_used_indices(X, X.shape[1], name), X.shape[0], False, name)
    elif X.format == "bsr":
        height, width = X.blocksize
        whole = X.shape[0] % height == 0 and X.shape[1] % width == 0
        _fits(whole, name, "its blocks do not fill its shape")
        _check_range(_used_indices(X, X.shape[0] // height, name), X.shape[1] // width, True, name)
    elif X.format == "lil":
        lengths = list(map(len, X.rows))
        same = len(lengths) == X.shape[0] and lengths == list(map(len, X.data))
        _fits(same, name, "its rows and its data differ in length")
    elif X.format == "dia":
        X = type(X)((X.data, X.offsets), shape=X.shape)  # the constructor checks them
        outside = (X.offsets <= -X.shape[0]) | (X.offsets >= X.shape[1])
        X = type(X)((X.data[~outside], X.offsets[~outside]), shape=X.shape)
    else:
        return as_csr(X.tocoo(), name)
    return (X if X.ndim == 2 else X.reshape(1, -1)).tocsr()  # CSR had two axes until SciPy 1.14


def _used_indices(X: Matrix, lines: int, name: str) -> Integers:
    bounds = X.indptr
    rising = len(bounds) == lines + 1 and bounds[0] == 0 and (bounds[:-1] <= bounds[1:]).all()
    _fits(
        rising and bounds[-1] <= min(len(X.indices), len(X.data)), name, "its indptr does not fit"
    )
    return X.indices[: bounds[-1]]


def _check_range(indices: Integers, count: int, columns: bool, name: str) -> None:
    for found in (indices.min(), indices.max()) if len(indices) else ():
        if not 0 <= found < count:
            which = "indices" if columns else "row indices"
            raise IndexError(f"the {which} of {name} must be in [0, {count}), got {found}")


def _fits(fits: bool, name: str, fault: str) -> None:
    if not fits:
        raise ValueError(f"{name} is a malformed sparse matrix: {fault}")
