"""Import this before `egd` to fake a later Numba, which has lost private names that `egd` uses.

It is also a plugin: ``PYTHONPATH=tests pytest -p later_numba`` runs any tests on that Numba.
"""

import numba
from numba.core import codegen, untyped_passes

numba.njit(lambda: None)()  # so that Numba has imported what it needs itself
numba.__version__ = "0.999.0"
del untyped_passes.WithLifting, codegen.JITCodeLibrary
