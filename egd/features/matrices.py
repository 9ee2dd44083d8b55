"""SciPy's sparse matrices, whose conversions trust their indices and crash on a bad one."""

from typing import Any, TypeAlias

Matrix: TypeAlias = Any  # of SciPy, in any format


def as_csr(X: Matrix, name: str) -> Matrix:
    """Return a matrix as CSR. The indices of one that is CSR already are left to the caller."""
    if X.format == "csr":
        return X
    try:
        X = _rebuilt(X)
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}") from error
    return (X if X.ndim == 2 else X.reshape(1, -1)).tocsr()  # CSR had two axes until SciPy 1.14


def _rebuilt(X: Matrix) -> Matrix:
    """Return a matrix of the same arrays, which have passed SciPy's own checks."""
    if X.format in ("csc", "bsr"):
        if (X.indptr[:-1] > X.indptr[1:]).any():
            raise ValueError("its indptr does not rise")
        X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
        X.check_format(full_check=True)
    elif X.format == "dia":
        X = type(X)((X.data, X.offsets), shape=X.shape)
        inside = (X.offsets > -X.shape[0]) & (X.offsets < X.shape[1])
        X = type(X)((X.data[inside], X.offsets[inside]), shape=X.shape)
    elif X.format == "lil":
        if len(X.rows) != X.shape[0] or [*map(len, X.rows)] != [*map(len, X.data)]:
            raise ValueError("its rows and its data differ in length")
    else:
        X = X.tocoo()
        X = type(X)((X.data, X.coords if hasattr(X, "coords") else (X.row, X.col)), shape=X.shape)
    return X
