import re

import pytest
from relay.resnet import error, resnet

import letrec
from letrec.interpreter import eval_function


def test_resnet_18_at_full_size_in_the_interpreter():
    module, image, want = resnet()
    assert error(eval_function(module, "main")(image), want) < 1e-5


@pytest.mark.slow
def test_a_narrow_resnet_18_in_machine_code():
    module, image, want = resnet(side=40, width=4, classes=10)
    assert error(module["main"](image), want) < 1e-5


def test_convolutions_that_slide_differently_share_their_code():
    module, image, _ = resnet(side=40, width=4, classes=10)
    assert (
        len(
            re.findall(r"^def \S*conv2d", letrec.jit(module["main"]).ir(image, stage="infer"), re.M)
        )
        == 1
    )
