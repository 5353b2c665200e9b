"""The rules of operators that resize images."""

import numpy as np

from letrec.library.relay import resizing as run
from letrec.relay.operators.checks import Ints, require, require_choice, require_kind
from letrec.relay.operators.images import SPACES, per_axis
from letrec.relay.operators.layouts import extents_as
from letrec.relay.operators.table import Dtype, Plan, Reals, operator
from letrec.relay.types import Tensor

_MODES = ("half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn")
_ROUNDINGS = ("", "round", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")


def _resized(
    x: Tensor,
    layout: str,
    sizes: Ints | Reals,
    method: str,
    mode: str,
    rounding: str = "",
    alpha: float = -0.5,
    exclude: bool = False,
    out_dtype: str | None = None,
) -> Plan:
    """Each of `sizes` is an extent if it is an integer, and a factor if it is a float."""
    space, shape = SPACES[len(sizes) - 1], list(x.shape)
    require_kind("bif" if method == "nearest_neighbor" else "if", x)
    require(0 not in extents_as(x, layout, f"NC{space}")[2:], "the image is empty")
    require_choice("method", method, ("nearest_neighbor", "linear", "cubic"))
    require_choice("coordinate_transformation_mode", mode, _MODES)
    require_choice("rounding_method", rounding, _ROUNDINGS)
    pairs = tuple(zip(map(layout.index, space), sizes, strict=True))
    for axis, size in pairs:
        require(0 < size < 2**31, "a scale is out of range")
        extent = shape[axis]
        shape[axis] = size if isinstance(size, int) else extent and int(extent * size + 0.5)
        require(shape[axis] != 0, "the result is empty")
    result = Tensor(tuple(shape), out_dtype or x.dtype)
    if method == "nearest_neighbor":
        rounding = rounding or ("round" if mode == "align_corners" else "floor")
        return result, run.nearest, pairs, mode, rounding, np.dtype(result.dtype)
    working = np.dtype("float64" if x.dtype == "float64" else "float32")
    spline = (alpha, exclude) if method == "cubic" else (None, False)
    return result, run.interpolate, pairs, mode, *spline, working, np.dtype(result.dtype)


def _resize(space: str) -> None:
    # `roi` and `extrapolation_value` only act in the mode "tf_crop_and_resize", which is refused.
    @operator(f"image.resize{len(space)}d", is_large=True)
    def rule(
        x: Tensor,
        *,
        size: Ints | int,
        roi: Reals | None = None,
        layout: str = f"NC{space}",
        method: str = "linear",
        coordinate_transformation_mode: str = "half_pixel",
        rounding_method: str = "round",
        cubic_alpha: float = -0.5,
        cubic_exclude: bool = False,
        extrapolation_value: float = 0.0,
        out_dtype: Dtype | None = None,
    ) -> Plan:
        sampling = method, coordinate_transformation_mode, rounding_method
        sizes = per_axis(size, space, "size")
        return _resized(x, layout, sizes, *sampling, cubic_alpha, cubic_exclude, out_dtype)


for _space in SPACES:
    _resize(_space)


@operator("nn.upsampling", is_large=True)
def _upsampling(
    x: Tensor,
    *,
    scale_h: float,
    scale_w: float,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Plan:
    mode = "align_corners" if align_corners else "asymmetric"
    return _resized(x, layout, (scale_h, scale_w), method.removeprefix("bi"), mode)


@operator("nn.upsampling3d", is_large=True)
def _upsampling3d(
    x: Tensor,
    *,
    scale_d: float,
    scale_h: float,
    scale_w: float,
    layout: str = "NCDHW",
    method: str = "nearest_neighbor",
    coordinate_transformation_mode: str = "half_pixel",
) -> Plan:
    scales = scale_d, scale_h, scale_w
    return _resized(x, layout, scales, method.removeprefix("tri"), coordinate_transformation_mode)
