"""ResNet-18 twice over: as Relay text, and as NumPy that shares no code with letrec's.

Run as a script, it compares them at full size, on both targets.
"""

import time

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from letrec import relay
from letrec.interpreter import eval_function


class _Network:
    """Each layer takes and gives a pair: its name in the text, and its value."""

    def __init__(self):
        self.rng, self.lines, self.constants = np.random.default_rng(0), [], []

    def weights(self, values):
        self.constants.append(values.astype(np.float32))
        return f"meta[relay.Constant][{len(self.constants) - 1}]", self.constants[-1].astype(float)

    def node(self, text, value):
        self.lines.append(f"%{len(self.lines)} = {text};")
        return f"%{len(self.lines) - 1}", value

    def conv(self, x, channels, size, stride):
        shape, pad = (channels, x[1].shape[1], size, size), size // 2
        name, w = self.weights(self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:])))
        seen = _windows(x[1], size, stride, 0)
        text = f"nn.conv2d({x[0]}, {name}, strides=[{stride}, {stride}], padding=[{pad}, {pad}])"
        y = self.node(text, np.einsum("ncyxij,ocij->noyx", seen, w, optimize=True))
        ranges = (0.5, 1.5), (-0.2, 0.2), (-0.2, 0.2), (0.5, 1.5)
        names, values = zip(
            *(self.weights(self.rng.uniform(*r, channels)) for r in ranges), strict=True
        )
        gamma, beta, mean, variance = (vector[:, None, None] for vector in values)
        normal = (y[1] - mean) / np.sqrt(variance + 1e-5) * gamma + beta
        return self.node(f"nn.batch_norm({y[0]}, {', '.join(names)}).0", normal)

    def relu(self, x):
        return self.node(f"nn.relu({x[0]})", np.maximum(x[1], 0))

    def block(self, x, channels, stride):
        y = self.conv(self.relu(self.conv(x, channels, 3, stride)), channels, 3, 1)
        skip = x if stride == 1 else self.conv(x, channels, 1, stride)
        return self.relu(self.node(f"add({y[0]}, {skip[0]})", y[1] + skip[1]))


def _windows(image, size, stride, filler):
    padded = np.pad(image, [(0, 0)] * 2 + [(size // 2,) * 2] * 2, constant_values=filler)
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def resnet(side=224, width=64, classes=1000):
    """The module, an image, and its logits as NumPy computes them in float64."""
    net = _Network()
    image = net.rng.normal(size=(1, 3, side, side)).astype(np.float32)
    x = net.relu(net.conv(("%image", image.astype(float)), width, 7, 2))
    text = f"nn.max_pool2d({x[0]}, pool_size=[3, 3], strides=[2, 2], padding=[1, 1])"
    x = net.node(text, _windows(x[1], 3, 2, -np.inf).max((4, 5)))
    for stage in range(4):
        x = net.block(net.block(x, width << stage, 2 if stage else 1), width << stage, 1)
    name, w = net.weights(net.rng.normal(size=(classes, 8 * width)) / np.sqrt(8 * width))
    last = f"nn.dense(nn.batch_flatten(nn.global_avg_pool2d({x[0]})), {name})"
    body = "\n".join([*net.lines, last])
    text = f"def @main(%image: Tensor[(1, 3, {side}, {side}), float32]) {{\n{body}\n}}"
    module = relay.loads(text, metadata={"relay.Constant": net.constants})
    return module, image, x[1].mean((2, 3)) @ w.T


def error(got, want):
    return np.abs(got - want).max() / np.abs(want).max()


if __name__ == "__main__":
    module, image, want = resnet()
    for target, run in {
        "interpret": eval_function(module, "main"),
        "native": module["main"],
    }.items():
        seconds = []
        for _ in range(4):
            start = time.process_time()
            found = error(run(image), want)
            seconds.append(time.process_time() - start)
        print(
            f"{target}: error {found:.1e}, first call {seconds[0]:.2f} s, then {min(seconds):.3f} s"
        )
        assert found < 1e-5
