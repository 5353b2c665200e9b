"""The metadata section: a JSON graph of nodes, with tensors in base 64."""

import base64
import json
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from letrec.errors import CompileError
from letrec.relay.source import QuotedPosition, SourceFile
from letrec.relay.syntax import Meta
from letrec.relay.types import is_dtype

T = TypeVar("T")

_HEADER = struct.Struct("<QQiiiBBH")
_MAGIC = 0xDD5E40F096B4A13F
_KINDS = {0: "i", 1: "u", 2: "f"}
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, struct.error)

# Attributes are all stored as text. These hold the index of a node, and the rest their value.
_INLINE = {
    "num_newaxis", "groups", "keepdims", "exclude", "transpose_a", "transpose_b", "ceil_mode",
    "count_include_pad", "center", "scale", "select_last_index", "allowzero", "unbiased", "depth",
    "is_ascend", "num_groups", "block_size", "lhs_begin", "rhs_begin", "cubic_exclude", "upper",
    "align_corners", "ExpandDims.axis", "Concatenate.axis", "Split.axis", "BiasAdd.axis",
    "Softmax.axis", "BatchNorm.axis", "LayerNorm.axis", "InstanceNorm.axis", "GroupNorm.axis",
    "LRN.axis", "LRN.size", "PRelu.axis", "OneHot.axis", "Argsort.axis", "Topk.axis",
}  # fmt: skip
_REAL = {
    "a_min", "a_max", "alpha", "beta", "bias", "eps", "epsilon", "rate", "scale_d", "scale_h",
    "scale_w", "cubic_alpha", "extrapolation_value",
}  # fmt: skip
_INTEGERS = ("IntImm", "runtime.BoxInt")
_SCHEDULER_NOTES = {"auto_scheduler_rewritten_layout", "meta_schedule_original_shape"}


class Metadata:
    """The entries of a file's section, and those that the host supplied, which come first."""

    def __init__(self, source: SourceFile, supplied: Mapping[str, Sequence[Any]]) -> None:
        self._supplied = supplied
        self._entries: dict[str, list[int]] = {}
        self._tensors: dict[tuple[str, int], Any] = {}
        if source.metadata:
            text, place = source.metadata
            _guarded(lambda: self._read(text), "the metadata section", place)

    def _read(self, text: str) -> None:
        section = json.loads(text)
        self._nodes, self._arrays = section["nodes"], section.get("b64ndarrays", [])
        root = self._node(section["root"])
        for key, entries in zip(root.get("keys", ()), root.get("data", ()), strict=True):
            self._entries[key] = list(self._node(entries).get("data", ()))

    def _node(self, index: int | str) -> Any:
        return _item(self._nodes, index)

    def _entry(self, meta: Meta, supplied: Callable[[Any], T], stored: Callable[[Any], T]) -> T:
        name = f"meta[{meta.key}][{meta.index}]"
        if meta.index < len(given := self._supplied.get(meta.key, ())):
            return _guarded(lambda: supplied(given[meta.index]), name, meta.place)
        if meta.index < len(indices := self._entries.get(meta.key, ())):
            return _guarded(lambda: stored(self._node(indices[meta.index])), name, meta.place)
        hint = "print the module with its metadata, or pass `metadata=` to `load`"
        raise CompileError(f"there is no {name}", meta.place, hint)

    def tensor(self, meta: Meta) -> np.ndarray[Any, Any]:
        """A constant. It is read-only, since callers may get it back as a result."""
        key = meta.key, meta.index
        if key not in self._tensors:
            self._tensors[key] = self._entry(
                meta, _frozen, lambda node: _decode(_item(self._arrays, node["attrs"]["data"]))
            )
        return self._tensors[key]  # type: ignore[no-any-return]

    def extent(self, meta: Meta) -> int | None:
        """An extent. A symbolic one is `?`."""
        return self._entry(
            meta,
            lambda given: None if given is None else given.__index__(),
            lambda node: self._value(node) if node["type_key"] in _INTEGERS else None,
        )

    def attribute(self, meta: Meta) -> Any:
        return self._entry(meta, lambda given: given.__index__(), self._value)

    def attributes(self, meta: Meta) -> dict[str, Any]:
        return self._entry(meta, dict, self._attributes)

    def _attributes(self, node: Any) -> dict[str, Any]:
        owner = node["type_key"].rpartition(".")[2].removesuffix("Attrs")
        found: dict[str, Any] = {}
        for name, text in node["attrs"].items():
            if name in _REAL:
                found[name] = float(text)
            elif name in _INLINE or f"{owner}.{name}" in _INLINE:
                found[name] = int(text)
            elif name not in _SCHEDULER_NOTES:
                found[name] = self._value(self._node(text)) if text.isdigit() else text
        return found

    def _value(self, node: Any) -> Any:
        match node["type_key"]:
            case "":
                return None
            case "Array":
                return tuple([self._value(self._node(item)) for item in node.get("data", ())])
            case "runtime.String":
                return node.get("repr_str", "")
            case "runtime.BoxInt":
                return int(node["repr_str"])
            case "IntImm":
                return int(node["attrs"]["value"])
            case "FloatImm":
                return float(node["attrs"]["value"])
        raise ValueError(f"a {node['type_key']} cannot be an attribute")


def _guarded(read: Callable[[], T], what: str, place: QuotedPosition) -> T:
    try:
        return read()
    except (*_MALFORMED, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise CompileError(f"{what} is malformed: {cause[:200]}", place) from None


def _item(items: Sequence[Any], index: int | str) -> Any:
    if not 0 <= int(index) < len(items):
        raise ValueError(f"the index {index} is out of range")
    return items[int(index)]


def _frozen(values: Any) -> np.ndarray[Any, Any]:
    array = np.array(values, order="C")
    if not is_dtype(array.dtype.name):
        raise ValueError(f"Relay has no dtype {array.dtype}")
    array = array.astype(array.dtype.name, copy=False)
    array.flags.writeable = False
    return array


def _decode(text: str) -> np.ndarray[Any, Any]:
    data = base64.b64decode(text, validate=True)
    magic, _, _, _, rank, kind, bits, lanes = _HEADER.unpack_from(data)
    if magic != _MAGIC:
        raise ValueError("it is not a tensor")
    is_bool = (kind, bits) == (1, 1)
    if lanes != 1 or kind not in _KINDS or (bits % 8 and not is_bool):
        raise ValueError(
            f"the dtype of kind {kind}, {bits} bits and {lanes} lanes is not supported"
        )
    *shape, size = struct.unpack_from(f"<{rank + 1}q", data, _HEADER.size)
    elements = data[_HEADER.size + 8 * (rank + 1) :]
    if size != len(elements) or min(shape, default=0) < 0:
        raise ValueError(f"it has {len(elements)} bytes of elements, for the shape {shape}")
    array = np.frombuffer(elements, "u1" if is_bool else f"<{_KINDS[kind]}{bits // 8}")
    return _frozen((array != 0 if is_bool else array).reshape(shape))
