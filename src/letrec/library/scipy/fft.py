"""`scipy.fft`: the transforms that it shares with `np.fft`."""

import numpy as np
from scipy import fft

from letrec.library.numpy import fourier  # noqa: F401
from letrec.library.registry import IMPLEMENTATIONS, implements

for _name in np.fft.__all__:
    _same = IMPLEMENTATIONS[id(getattr(np.fft, _name))]
    implements(getattr(fft, _name), is_rule=_same.is_rule)(_same.function)
