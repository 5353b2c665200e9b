"""Ten programs in plain Python and NumPy, none of which imports letrec.

Each has `loss(params, *data)`, or `run(*args)` if its result is an integer. Its arguments come from
`inputs(seed, size, work)`. Arrays, trees and step counts all grow with `size`, from 1. `work`
multiplies the operations by giving more data to the same model.
"""

USUAL_SIZE = 10
"""The size that the benchmarks time."""
