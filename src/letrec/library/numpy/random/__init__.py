"""The methods of `np.random.Generator`.

Each checks what NumPy checks and then calls NumPy's own C routines in NumPy's order, so it gives
the same numbers and leaves the generator in the same state.
"""
