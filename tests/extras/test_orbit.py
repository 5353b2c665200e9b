"""The example that differentiates a published package."""

import numpy as np
import pytest
from scripts import example


def test_the_orbit_is_recovered(capsys):
    pytest.importorskip("sgp4", reason="needs the `examples` extra")
    example("orbit_fit").main(["--ranges", "60"])
    rows = capsys.readouterr().out.splitlines()[1:]
    true, found = np.array([row.split()[-2:] for row in rows], float).T
    assert len(found) == 6
    np.testing.assert_allclose(found, true, 0, 5e-4)
