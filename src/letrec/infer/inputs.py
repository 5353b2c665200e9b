"""The types of the Python values that enter a compiled call.

They describe what a value is made of, never its size or shape: all objects of one class in an
argument share a type, so a tree is a recursive type however deep it is.
"""

import typing
from collections.abc import Hashable, Sequence
from functools import partial
from itertools import islice, repeat
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType, UnionType
from typing import Any

import numpy as np

from letrec.errors import CompileError
from letrec.frontend.ops import Intrinsic
from letrec.host.bindings import Binding
from letrec.host.closures import KeptTape, PythonFunction, PythonPartial, kind_of_class
from letrec.host.parts import fields_of, items_of
from letrec.host.reflection import (
    ARRAYS,
    attribute_names,
    declared_fields,
    is_record_class,
)
from letrec.host.snapshots import Snapshot, contents
from letrec.infer.classes import DTYPES
from letrec.infer.functions import is_plain_closure
from letrec.infer.implementations import stand_in_of
from letrec.infer.lattice import Lattice, Transfer, heaps_in
from letrec.ir.types import (
    BOOL,
    FLOAT,
    INT,
    ITEM,
    NEVER,
    NONE,
    OBJECT,
    STR,
    Array,
    Handle,
    Heap,
    List,
    Record,
    Scalar,
    Static,
    Tuple,
    Type,
    parts,
    union,
)

MAX_ALTERNATIVES = 256
_MAX_FIXED_TUPLE = 32
_MAX_FIXED_KEYS = 64
_MAX_KEY_SETS = 4
_MAX_NESTED_LISTS = 6

_PLAIN: dict[Any, Type] = {bool: BOOL, int: INT, float: FLOAT, str: STR, NoneType: NONE}
_CALLABLES = {FunctionType, BuiltinFunctionType, Intrinsic, np.ufunc, type, ModuleType}
"""What most names stand for. The tests that follow would say the same of them, but slowly."""


class Revised(Exception):
    """A choice of representation has changed, so inference starts again."""


def leaf_type(value: Any) -> Type | None:
    """The type of a value that holds no others. What has no compiled form is known by identity."""
    cls = type(value)
    if cls in _PLAIN:
        return _PLAIN[cls]
    if cls in _CALLABLES:
        return Static(value)
    if cls in ARRAYS and value.dtype in DTYPES:
        return Array(value.dtype.str, value.ndim)
    if isinstance(value, np.generic) and value.dtype in DTYPES and value.dtype.kind != "c":
        return Scalar(value.dtype.str)
    if isinstance(value, KeptTape):
        return OBJECT
    if _is_random_state(cls):
        return Handle(cls)
    if cls is not dict and isinstance(value, dict) and getattr(value, "__dict__", 0) is value:
        return Static(value)  # its items are its attributes
    composite = cls in (list, tuple, Snapshot) or kind_of_class(cls) or stand_in_of(cls)
    return None if composite or is_record_class(cls) else Static(value)


def constant_type(cls: Any, value: Any) -> Type | None:
    """The type that holds just this value, for a field of `cls`. Such types go by identity."""
    if type(value) is tuple and len(value) <= _MAX_FIXED_TUPLE:
        items = [constant_type(tuple, item) for item in value]
        return Tuple(filter(None, items)) if all(items) else None
    # The items of a container are also read in bulk, where `is True` would not know this one.
    is_flag = type(value) is bool and not issubclass(cls, dict | tuple)
    is_small = type(value) is int and -5 <= value <= 256
    return Static(value) if is_flag or is_small or type(value) is str else None


def has_constants(type_: Type) -> bool:
    return any(isinstance(p, Static) and type(p.value) in (bool, int, str) for p in parts(type_))


def _is_random_state(cls: type) -> bool:
    """The name comes first, since reading `np.random` imports it."""
    names = "Generator", "RandomState", "BitGenerator", "SeedSequence"
    is_of_random = cls.__module__.startswith("numpy.random.")
    return is_of_random and any(issubclass(cls, getattr(np.random, name)) for name in names)


def _is_fixed(value: tuple[Any, ...]) -> bool:
    """Whether a tuple is typed item by item. A long one is a sequence, and a deep one a tree."""
    inner = [item for item in value if type(item) is tuple]
    deep = any(type(item) is tuple for part in inner for item in part)
    return len(value) <= _MAX_FIXED_TUPLE and not deep


class Inputs:
    """The types of one call's arguments, and of the outside data that its program reads.

    Given the inputs of an earlier call that differ only in which variants they have shown, it
    takes those in too, so that one specialization serves both.
    """

    def __init__(
        self,
        args: Sequence[Any],
        hints: Sequence[Any],
        earlier: Sequence["Inputs"],
        open_dicts: set[tuple[str, ...]],
        closures_by_value: bool,
        constant_fields: set[tuple[Any, str]],
    ) -> None:
        self._constant_fields = constant_fields
        self._closures_by_value = closures_by_value
        self.has_closures = False
        self._open_dicts = open_dicts
        self.count = len(args)
        self.has_snapshots = False
        self.lattice = Lattice()
        self.externals: dict[Binding, Type] = {}
        self._heaps: dict[Hashable, Heap] = {}
        self._key_sets: dict[Hashable, set[tuple[str, ...]]] = {}
        self._seen: dict[int, tuple[Heap, Any]] = {}
        self._namespaces: set[int] = set()
        self._todo: list[tuple[Heap, Any, Hashable, int]] = []
        self._is_in_arguments = True
        self._args = [self._describe(value, i, hints[i]) for i, value in enumerate(args)]
        self._is_in_arguments = False
        self._earlier = next((other for other in earlier if self._is_variant_of(other)), None)
        if self._earlier:
            self._older = Transfer(self._earlier.lattice, self.lattice)
            pairs = zip(self._args, self._earlier.args, strict=True)
            self._args = [self._absorb(new, old) for new, old in pairs]

    @property
    def args(self) -> list[Type]:
        return [self.lattice.canonical(type_) for type_ in self._args]

    def takes_apart(self, value: Any, is_argument: bool) -> bool:
        """Whether this is a function that is not known by identity.

        A `partial` in a global seldom changes, and tends to hold what has to be a constant.
        """
        is_fixed = type(value) is partial and not is_argument
        return self._closures_by_value and not is_fixed and is_plain_closure(value)

    def forget_values(self) -> None:
        """Let go of the arguments, once their types are all that is needed."""
        self._seen.clear()
        self._namespaces.clear()

    def external(self, binding: Binding) -> Type:
        if binding not in self.externals:
            new = self._describe(binding.get(), binding, None)
            old = self._earlier.externals.get(binding) if self._earlier else None
            widens = old and _are_variants(new, old)
            self.externals[binding] = self._absorb(new, old) if old and widens else new
        return self.externals[binding]

    def _is_variant_of(self, other: "Inputs") -> bool:
        return len(other.args) == len(self.args) and all(map(_are_variants, self.args, other.args))

    def _absorb(self, new: Type, old: Type) -> Type:
        return self._generalise(self.lattice.join(new, self._older(old)))

    def _describe(self, value: Any, root: Hashable, hint: Any) -> Type:
        seen, type_ = len(self._seen), self._type(value, root, root, 0)
        try:
            while self._todo:
                self._fill(*self._todo.pop())
        except CompileError:
            # The program may go on without this value.
            self._todo, self._seen = [], dict(islice(self._seen.items(), seen))
            raise
        return self._generalise(self._seed_all(type_, hint, root))

    def _type(self, value: Any, root: Hashable, place: Hashable, depth: int) -> Type:
        if type(value) is Snapshot:
            value, self.has_snapshots = contents(value), True
        if self.takes_apart(value, self._is_in_arguments):
            self.has_closures = True
            definition = (PythonPartial if type(value) is partial else PythonFunction).of(value)
            # What it captures is as unrelated as two arguments are.
            places = [
                ((root, definition, i), x) for i, x in enumerate(definition.items(value) or ())
            ]
            return Tuple([OBJECT, *(self._type(x, at, at, 0) for at, x in places[1:])], definition)
        if leaf := leaf_type(value):
            return leaf
        cls: Any = type(value)
        if kind := kind_of_class(cls):
            items = items_of(kind, value)
            return Tuple((self._type(item, root, place, depth) for item in items), kind)
        in_sequence = isinstance(place, List) and place.cls is tuple and cls is tuple
        if cls is tuple and _is_fixed(value) and not (in_sequence and depth < 0):
            return Tuple(self._type(item, root, (place, i), depth) for i, item in enumerate(value))
        if cls is tuple or cls is list:
            # All levels of a tree of tuples share one type, as do lists past a certain depth.
            tree = cls is tuple and len(value) <= _MAX_FIXED_TUPLE
            folded = (
                isinstance(place, List) and place.cls is cls and not 0 <= depth < _MAX_NESTED_LISTS
            )
            heap = place if folded else self._heaps.setdefault((place, cls), List(cls=cls))
            depth = -1 if tree or depth < 0 else depth + 1
        elif (stand_in := stand_in_of(cls)) and not (
            cls is dict and self._has_fixed_keys(value, place)
        ):
            # Tables in tables fold as lists in lists do.
            within = place if depth < _MAX_NESTED_LISTS else root
            heap = self._record(stand_in, within, declared_fields(stand_in))
        else:
            heap, depth = (
                self._record(cls, root, list(value) if cls is dict else attribute_names(value)),
                0,
            )
        assert isinstance(heap, Heap)
        if id(value) in self._seen:
            return self.lattice.unify(self._seen[id(value)][0], heap)
        self._seen[id(value)] = heap, value
        self._todo.append((heap, value, root, depth))
        return heap

    def _has_fixed_keys(self, value: dict[Any, Any], place: Hashable) -> bool:
        """Whether a dict is a record. It is not if one place holds many with different keys."""
        keys = tuple(value) if len(value) <= _MAX_FIXED_KEYS else ()
        if not keys or keys in self._open_dicts or any(type(key) is not str for key in keys):
            return False
        (seen := self._key_sets.setdefault(place, set())).add(keys)
        if len(seen) > _MAX_KEY_SETS:
            self._open_dicts |= seen
            raise Revised
        return True

    def _record(self, cls: type, root: Hashable, names: list[str]) -> Heap:
        key = (root, cls, tuple(names) if cls is dict else ())
        if key not in self._heaps:
            self._heaps[key] = Record(cls, dict.fromkeys(names, NEVER))
        return self._heaps[key]

    def _fill(self, heap: Heap, value: Any, root: Hashable, depth: int) -> None:
        if id(getattr(value, "__dict__", None)) in self._seen or id(value) in self._namespaces:
            message = "an object and its `__dict__` cannot both be among the data of one call"
            raise CompileError(message, hint="pass the object alone, or a copy of the dict")
        self._namespaces.update([id(vars(value))] if hasattr(value, "__dict__") else ())
        fields = None if isinstance(heap, List) else fields_of(heap.cls, value, heap.fields)
        for name, item in zip(repeat(ITEM), value) if fields is None else fields.items():
            is_constant = self._constant_fields and (heap.cls, name) in self._constant_fields
            type_ = constant_type(heap.cls, item) if is_constant else None
            type_ = type_ or self._type(item, root, heap if name is ITEM else (heap, name), depth)
            if type_ not in heap.fields.get(name, NEVER).members:
                self.lattice.widen(heap, name, type_)
                if len(heap.fields[name].members) > MAX_ALTERNATIVES:
                    raise CompileError(
                        f"a `{heap.cls.__name__}` in the input holds more than {MAX_ALTERNATIVES} "
                        f"different types or unsupported objects, such as `{type(item).__name__}`"
                    )

    def _seed_all(self, type_: Type, hint: Any, root: Hashable) -> Type:
        """Add the variants that annotations promise, so that meeting them recompiles nothing."""
        type_, done = self._seed(type_, hint, root), set()
        while todo := [heap for heap in heaps_in([type_]) if heap not in done]:
            done.update(todo)
            for heap in todo:
                for name, hint in type_hints(heap.cls).items():
                    if name in heap.fields and (heap.cls, name) not in self._constant_fields:
                        self.lattice.widen(heap, name, self._seed(heap.fields[name], hint, root))
        return type_

    def _seed(self, type_: Type, hint: Any, root: Hashable) -> Type:
        is_union = typing.get_origin(hint) in (UnionType, typing.Union)
        choices = typing.get_args(hint) if is_union else (hint,)
        classes = [cls for choice in choices for cls in _concrete_classes(choice)]
        # A number's annotation says too little: `float` is written for `np.float32` as well.
        trusted = type_ is NEVER or len(classes) > 0
        for choice in choices:
            if trusted and isinstance(choice, type) and choice in _PLAIN:
                has_number = any(isinstance(member, Scalar) for member in type_.members)
                if not (has_number and isinstance(_PLAIN[choice], Scalar)):
                    type_ = self.lattice.join(type_, _PLAIN[choice])
            elif typing.get_origin(choice) is list and typing.get_args(choice):
                items = type_.member(List().key) or (List() if type_ is NEVER else None)
                item_hint = typing.get_args(choice)[0]
                if isinstance(items, List) and item_hint not in _PLAIN:
                    self.lattice.widen(items, ITEM, self._seed(items.item, item_hint, root))
                    type_ = self.lattice.join(type_, items)
        for cls in classes:
            type_ = self.lattice.join(type_, self._record(cls, root, declared_fields(cls)))
        return type_

    def _generalise(self, type_: Type) -> Type:
        """Let each place in a tree hold whatever any other place in that tree holds."""
        lattice = self.lattice
        for heap in list(heaps_in([type_])):
            mixed = isinstance(heap, List) and len(heap.item.members) > 1
            if mixed and isinstance(inner := heap.fields[ITEM].member(heap.key), List):
                lattice.unify(heap, inner)
        heaps = list(dict.fromkeys(map(lattice.find, heaps_in([type_]))))
        links = [
            (heap, name)
            for heap in heaps
            for name, field in heap.fields.items()
            if isinstance(heap, Record) and heap in map(lattice.find, heaps_in([field]))
        ]
        # A list of children is a place too, and so is a field that has only held leaves so far.
        places = [(heap, name) for heap in heaps for name in heap.fields]
        for heap, name in links:
            reached = [h for h in heaps_in([heap.fields[name]]) if isinstance(h, List)]
            for link in [(heap, name), *((items, ITEM) for items in reached)]:
                family = link[0].fields[link[1]]
                kin = [(h, n) for h, n in places if _share_a_class(h.fields[n], family)]
                for h, n in kin:
                    family = lattice.join(family, h.fields[n])
                for h, n in kin:
                    lattice.widen(h, n, family)
                if _share_a_class(type_, family):
                    type_ = lattice.join(type_, family)
        return lattice.canonical(type_)


def type_hints(owner: Any) -> dict[str, Any]:
    """The annotations of a class or function, or none if they name what is out of reach."""
    try:
        return typing.get_type_hints(owner, localns={getattr(owner, "__name__", ""): owner})
    except (NameError, TypeError, AttributeError, SyntaxError):
        return {}


def _concrete_classes(hint: Any) -> list[type]:
    """The dataclasses and named tuples without subclasses that an annotation admits."""
    todo, found = [hint] if type(hint) is not UnionType and isinstance(hint, type) else [], []
    while todo:
        cls = todo.pop()
        if is_record_class(cls):
            subclasses: list[type] = type.__subclasses__(cls)
            todo += subclasses
            if not subclasses and (declared_fields(cls) or hasattr(cls, "__dataclass_fields__")):
                found.append(cls)
    return found


def _share_a_class(a: Type, b: Type) -> bool:
    return any(isinstance(member, Record) and b.member(member.key) for member in a.members)


def _numbers(type_: Type) -> Type:
    return union(member for member in type_.members if isinstance(member, Scalar | Array))


def _are_variants(new: Type, old: Type) -> bool:
    """Whether two types describe one kind of data, so that joining them costs little."""
    todo, seen = [(new, old, False)], set()
    while todo:
        new, old, in_heap = todo.pop()
        ours, theirs = set(_numbers(new).members), set(_numbers(old).members)
        is_fixed = in_heap and new is not old and (has_constants(new) or has_constants(old))
        if is_fixed or not (ours <= theirs or theirs <= ours):
            return False
        if not in_heap and {m.key for m in new.members} != {m.key for m in old.members}:
            classes = {heap.key for heap in heaps_in([new]) if isinstance(heap, Record)}
            if not any(heap.key in classes for heap in heaps_in([old])):
                return False
        for member in new.members:
            other = old.member(member.key)
            if isinstance(member, Tuple) and isinstance(other, Tuple):
                todo += [(a, b, in_heap) for a, b in zip(member.items, other.items, strict=True)]
            elif (
                isinstance(member, Heap) and isinstance(other, Heap) and (member, other) not in seen
            ):
                seen.add((member, other))
                shared = [name for name in member.fields if name in other.fields]
                todo += [(member.fields[name], other.fields[name], True) for name in shared]
    return True
