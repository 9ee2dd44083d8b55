"""Tile coding as a transformer."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from egd import TileCoder
from egd._types import Flags, Floats, Integers, Settings
from egd.sklearn._inputs import Table, by_column

_AUTO_SIZE = 2**16


@dataclass(repr=False, eq=False)
class TileEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn continuous columns into sparse tile features, so that a linear model can fit curves.

    Parameters
    ----------
    low, high : float or array_like, optional
        The bounds of each column; by default, its extremes in `fit`. Values beyond are clipped.
        Like ``tiles`` and ``wrap``, they may be a dict or a Series, by the names of the columns.
    tiles : int or sequence of int, default 8
        Tiles across each column.
    tilings : int, default 8
        The number of overlapping grids.
    offsets : {"asymmetric", "random"}, default "asymmetric"
        How the grids are displaced, as in `egd.TileCoder`.
    wrap : bool or sequence of bool, default False
        Whether a column is periodic, with the period ``high - low``.
    joint : bool, default True
        Tile all the columns together, which captures their interactions but suits only a few
        columns. False tiles each on its own, for an additive model.
    size : int, None or "auto", default "auto"
        Hash each coder's tiles into this many features. None never hashes, and "auto" hashes into
        65,536 features if there are more tiles than that.
    sparse_output : bool or "auto", default "auto"
        Whether `transform` returns a sparse matrix. "auto" does, unless `set_output` asks for a
        frame.
    random_state : int, RandomState or None, default None
        For random offsets.

    Attributes
    ----------
    coders_ : list of egd.TileCoder
        One for all the columns, or one for each.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from egd.sklearn import TileEncoder
    >>> TileEncoder(tiles=2, tilings=2).fit_transform([[0.0], [0.3], [1.0]]).toarray()
    array([[1., 0., 0., 1., 0., 0.],
           [1., 0., 0., 0., 1., 0.],
           [0., 0., 1., 0., 0., 1.]])
    """

    __module__ = "egd.sklearn"

    low: ArrayLike | None = None
    high: ArrayLike | None = None
    _: KW_ONLY
    tiles: ArrayLike = 8
    tilings: int = 8
    offsets: Literal["asymmetric", "random"] = "asymmetric"
    wrap: ArrayLike = False
    joint: bool = True
    size: int | Literal["auto"] | None = "auto"
    sparse_output: bool | Literal["auto"] = "auto"
    random_state: int | np.random.RandomState | None = None

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the bounds and lay out the tiles.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The training data.
        y : None
            Ignored.

        Returns
        -------
        TileEncoder
            This encoder.
        """
        self._is_sparse()
        data = validate_data(self, X, dtype=np.float64)
        low = data.min(axis=0) if self.low is None else self._per_column("low")
        high = data.max(axis=0) if self.high is None else self._per_column("high")
        # A constant column still needs some width.
        margin = (low == high) * np.maximum(np.abs(low), 1.0)
        if self.high is None:
            high = high + margin
        elif self.low is None:
            low = low - margin
        settings = low, high, self._per_column("tiles"), self._per_column("wrap")
        rng = check_random_state(self.random_state)
        columns = np.arange(data.shape[1])
        self._groups = [columns] if self.joint else list(columns[:, None])
        self.coders_ = [
            self._coder(rng, *(setting[group] for setting in settings)) for group in self._groups
        ]
        self._n_features_out = sum(coder.n_features for coder in self.coders_)
        return self

    def transform(self, X: ArrayLike) -> Table:
        """Code each row by the tiles that it is in.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The data.

        Returns
        -------
        sparse matrix or ndarray
            A one for each active tile. Tiles that are hashed together add. A sparse matrix is CSR,
            and follows scikit-learn's ``sparse_interface`` setting.
        """
        check_is_fitted(self, "coders_")
        data = validate_data(self, X, dtype=np.float64, reset=False)
        starts = np.cumsum([0, *(coder.n_features for coder in self.coders_[:-1])])
        parts = zip(self.coders_, self._groups, starts, strict=True)
        indices = np.hstack([coder.transform(data[:, group]) + at for coder, group, at in parts])
        bounds = np.arange(0, indices.size + 1, indices.shape[1])
        shape = len(data), self._n_features_out
        as_array = get_config().get("sparse_interface") == "sparray"
        csr = sparse.csr_array if as_array else sparse.csr_matrix
        coded = csr((np.ones(indices.size), indices.ravel(), bounds), shape)
        coded.sum_duplicates()
        return coded if self._is_sparse() else coded.toarray()

    def _is_sparse(self) -> bool:
        if self.sparse_output not in (True, False, "auto"):
            raise ValueError(
                f"sparse_output must be True, False or 'auto', got {self.sparse_output!r}"
            )
        if self.sparse_output != "auto":
            return bool(self.sparse_output)
        chosen = getattr(self, "_sklearn_output_config", {})  # what set_output has stored
        return chosen.get("transform", get_config()["transform_output"]) == "default"

    def _per_column(self, name: str) -> np.ndarray:
        value = by_column(self, name)
        if value.shape not in ((), (self.n_features_in_,)):
            raise ValueError(
                f"{name} must be one value, or one for each of {self.n_features_in_} columns, "
                f"got shape {value.shape}"
            )
        return np.broadcast_to(value, self.n_features_in_)

    def _coder(
        self, rng: np.random.RandomState, low: Floats, high: Floats, tiles: Integers, wrap: Flags
    ) -> TileCoder:
        settings: Settings = {"tiles": tiles, "tilings": self.tilings, "wrap": wrap}
        settings |= {"offsets": self.offsets, "seed": rng.randint(2**31 - 1)}
        if self.size != "auto":
            return TileCoder(low, high, size=self.size, **settings)
        # Built first, so that the settings are checked before they are multiplied.
        hashed = TileCoder(low, high, size=_AUTO_SIZE, **settings)
        n_tiles = int(self.tilings) * math.prod((tiles + np.logical_not(wrap)).tolist())
        return hashed if n_tiles > _AUTO_SIZE else TileCoder(low, high, **settings)
