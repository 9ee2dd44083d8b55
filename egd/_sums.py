"""Running sums kept to twice the usual digits, so that differences of them stay accurate."""

from egd._jit import kernel


@kernel
def add_exactly(total: float, error: float, term: float) -> tuple[float, float]:
    """Add ``term`` to the number ``total + error``, keeping what rounding loses in ``error``."""
    rounded = total + term
    kept = rounded - total
    error += (total - (rounded - kept)) + (term - kept)
    total = rounded + error
    return total, error - (total - rounded)
