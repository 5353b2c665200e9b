"""The methods of `np.random.Generator`. Importing this package registers them.

Each checks what NumPy checks and then calls NumPy's own C routines in NumPy's order, so it gives
the same numbers and leaves the generator in the same state.
"""

from letrec.library.random import continuous, discrete, multivariate, sampling

__all__ = ["continuous", "discrete", "multivariate", "sampling"]
