import platform

import numpy as np
import pytest
from native.support import program
from scripts import in_fresh_process

from letrec.ir.types import Array
from letrec.native import Target
from letrec.primitives.array import EXTENT
from letrec.primitives.kernel import Reduce, emit_kernel
from letrec.primitives.scalar import ADD

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")


def total(target):
    def build(b, x):
        extent = b.emit(EXTENT, x, attr=0)
        return emit_kernel(b, [extent], [x], [Reduce(ADD)], lambda v: [v])[0]

    return program([Array(np.float64, 1)], build, target=target)


@on_x86
@pytest.mark.parametrize("target", [Target("x86-64"), Target(features="-avx")])
def test_vectors_have_the_width_of_the_target(target):
    run = total(target)
    assert "load <2 x double>" in run.llvm and run(np.arange(100.0)) == 4950


@on_x86
def test_a_newer_processor_is_cut_down_to_the_host():
    assert total(Target("sapphirerapids"))(np.arange(100.0)) == 4950


@pytest.mark.parametrize("features", ["avx2", "+nonsense"])
def test_unknown_features_are_refused(features):
    with pytest.raises(ValueError, match="processor feature"):
        total(Target(features=features))


def test_naming_a_target_does_not_load_llvm():
    script = "import sys; from letrec.native import Target; print('llvmlite' in sys.modules)"
    assert in_fresh_process(script) == "False\n"
