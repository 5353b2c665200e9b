"""`*` and `**` in calls.

What has fixed items or keys is written out. Anything else travels whole, as a last positional
argument of the kind `REST` or a keyword named `MORE`, until the parameters of the callee are known.
"""

import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from inspect import Parameter, Signature
from typing import TypeVar

from letrec.frontend import ops
from letrec.infer.classes import class_of
from letrec.infer.elaborate import Elaborator
from letrec.infer.interface import Context
from letrec.infer.kinds import Keywords
from letrec.infer.lattice import MAX_RANKS
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Node
from letrec.ir.types import ITEM, NEVER, NONE, UNBOUND, List, Record, Tuple, Type
from letrec.library.python import keywords as library
from letrec.library.python.iteration import item_at

Rule = TypeVar("Rule", bound=Callable[..., Node | None])

REST = "*"
MORE = "** more"
SHAPES = "shapes"
"""What is wanted once any sequence has been used as a shape."""
_OTHER_LENGTH = "a shape whose number of axes was not known while compiling is not supported"
_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)

Arguments = Callable[[list[Node], dict[str, Node]], Node]
"""Writes the rest of a call, given its positional and keyword arguments."""


def takes_any_count(rule: Rule) -> Rule:
    """Let a rule with `*args` or `**keywords` be given `REST` and `MORE`."""
    vars(rule)["takes_any_count"] = True
    return rule


def has_rest(args: Sequence[Node]) -> bool:
    return bool(args) and getattr(args[-1].type, "kind", None) is REST


class Starred(Elaborator):
    def spread(
        self, function: Node, args: Sequence[Node], labels: Sequence[str | None], at: int
    ) -> Node:
        """A call whose first starred argument is at this index."""

        def replaced(value: Node) -> Node:
            given = [*args[:at], value, *args[at + 1 :]]
            if labels[at] == "**":
                return self._spread_dict(function, given, labels, at)
            if (items := self.fixed_items(value)) is None:
                return self._spread_sequence(function, given, labels, at)
            names = [*labels[:at], *[None] * len(items), *labels[at + 1 :]]
            return self.apply(function, [*args[:at], *items, *args[at + 1 :]], names)

        return self.split(args[at], replaced)

    def _spread_dict(
        self, function: Node, args: list[Node], labels: Sequence[str | None], at: int
    ) -> Node:
        value, type_ = args[at], args[at].type
        if isinstance(type_, Tuple) and isinstance(type_.kind, Keywords):
            entries = unpack_keywords(self, value)
        elif isinstance(type_, Record) and type_.cls is dict:
            entries = {name: self.get_field(value, name) for name in type_.fields}
        elif not hasattr(class_of(type_), "keys"):
            self.invalid(
                TypeError, f"the argument after ** must be a dict, not {type_}", certain=True
            )
        elif self._is_always_empty(value):
            entries = {}
        else:
            later = zip(labels[at + 1 :], args[at + 1 :], strict=True)
            others = (v if k == "**" else pack_keywords(self, {str(k): v}) for k, v in later)
            table = self.call(library.merged, value, *others)
            return self.apply(function, [*args[:at], table], [*labels[:at], MORE])
        return self.apply(
            function,
            [*args[:at], *entries.values(), *args[at + 1 :]],
            [*labels[:at], *entries, *labels[at + 1 :]],
        )

    def _is_always_empty(self, table: Node) -> bool:
        if not (isinstance(table.type, Record) and "_keys" in table.type.fields):
            return False
        keys = self.field_type(table.type, "_keys")
        return isinstance(keys, List) and self.field_type(keys, ITEM) is NEVER

    def _spread_sequence(
        self, function: Node, args: list[Node], labels: Sequence[str | None], at: int
    ) -> Node:
        end, rest = sum(label in (None, "*") for label in labels), self.call(tuple, args[at])
        if at + 1 < end:
            later = self.apply(constant(ops.BUILD_TUPLE), args[at + 1 : end], labels[at + 1 : end])
            rest = self.call(operator.add, rest, later)
        if self.known(function) is ops.BUILD_TUPLE:
            return as_args(self, [*args[:at], self.pack([rest], REST)])
        given = [*args[:at], self.pack([rest], REST), *args[end:]]
        return self.apply(function, given, [*labels[:at], None, *labels[end:]])

    def with_fixed_shapes(
        self, is_taken: bool, then: Callable[..., Node | None], *values: Node, start: int = 0
    ) -> Node:
        """The shapes of arrays of several ranks join into a sequence. This parts them again.

        Unless the call `is_taken` to need a shape, it may be making one out of another.
        """
        found = ((at, self._lengths(values[at].type, is_taken)) for at in range(start, len(values)))
        at, lengths = next((pair for pair in found if pair[1]), (0, []))
        if not lengths:
            return then(*values) or constant(None)

        def with_length(length: Node) -> Node:
            given = list(values)
            if length.type is not NONE:
                given[at] = self.pack(_first(self, values[at], len(self.unpack(length))))
            elif is_taken:
                self.unsupported(_OTHER_LENGTH)
            return self.with_fixed_shapes(is_taken, then, *given, start=at + 1)

        return self.split(_length_among(self, values[at], lengths), with_length)

    def _lengths(self, type_: Type, is_taken: bool) -> list[int]:
        if not (isinstance(type_, List) and type_.cls is tuple):
            return []
        if not self.is_among(self.program.wanted, self.lattice.find(type_) if is_taken else SHAPES):
            return []
        lengths = self.lattice.lengths(type_)
        self._specialization.assumptions.append(lambda: self.lattice.lengths(type_) == lengths)
        return lengths if len(lengths) <= MAX_RANKS else []


def pack_keywords(e: Context, keywords: dict[str, Node]) -> Node:
    return e.pack(keywords.values(), Keywords(tuple(keywords)))


def unpack_keywords(e: Context, packed: Node) -> dict[str, Node]:
    """The inverse of `pack_keywords`. An empty tuple has no keywords."""
    kind = getattr(packed.type, "kind", None)
    names = kind.names if isinstance(kind, Keywords) else ()
    return dict(zip(names, e.unpack(packed), strict=True))


def as_args(e: Context, args: Sequence[Node]) -> Node:
    """What `*args` receives."""
    if not has_rest(args):
        return e.pack(args)
    (rest,) = e.unpack(args[-1])
    return e.call(operator.add, e.pack(args[:-1]), rest) if args[:-1] else rest


def as_kwargs(e: Context, keywords: dict[str, Node]) -> Node:
    """What `**kwargs` receives."""
    named = pack_keywords(e, {k: v for k, v in keywords.items() if k != MORE})
    return e.call(library.merged, named, keywords[MORE]) if MORE in keywords else named


def require_counted(e: Context, args: list[Node], keywords: dict[str, Node], callee: str) -> None:
    if has_rest(args):
        e.unsupported(
            f"`*` on a sequence of unknown length is not supported in a call of {callee}",
            "unpack it into names first, or use a tuple",
        )
    if MORE in keywords:
        e.unsupported(
            f"`**` on a dict whose keys can change is not supported in a call of {callee}",
            "pass the entries by name",
        )


def or_default(e: Context, given: Node | None, default: Callable[[], Node]) -> Node:
    """An argument, or the default where there is none or it is unbound."""
    if given is None:
        return default()
    absent = e.has_type(given, lambda member: member is UNBOUND)
    return e.branch(absent, default, lambda: e.without(given, UNBOUND))


def fit(
    e: Context,
    signature: Signature,
    args: list[Node],
    keywords: dict[str, Node],
    then: Arguments,
    is_whole: bool = True,
) -> Node:
    """Take from `REST` and `MORE` what named parameters need, and leave them what remains.

    A keyword whose parameter has a default may come out unbound. Unless the signature
    `is_whole`, Python's own has more parameters.
    """
    if has_rest(args):
        rest = partial(_fit_more, e, signature, keywords, then)
        return _fit_rest(e, signature, args, rest, is_whole)
    return _fit_more(e, signature, keywords, then, args)


def _fit_rest(
    e: Context,
    signature: Signature,
    args: list[Node],
    then: Callable[[list[Node]], Node],
    is_whole: bool,
) -> Node:
    kinds = [parameter.kind for parameter in signature.parameters.values()]
    before, (items,) = args[:-1], e.unpack(args[-1])
    missing = max(sum(k <= Parameter.POSITIONAL_OR_KEYWORD for k in kinds) - len(before), 0)
    is_open = Parameter.VAR_POSITIONAL in kinds
    if is_open and not missing:
        return then(args)

    def longer() -> Node:
        if not is_open:
            refuse = partial(e.fail, TypeError) if is_whole else e.unsupported
            refuse("too many arguments after `*`")
        rest = e.call(operator.getitem, items, e.call(slice, missing, None))
        return then([*before, *_first(e, items, missing), e.pack([rest], REST)])

    return for_each_length(e, items, missing - is_open, lambda x: then(before + x), longer)


def _fit_more(
    e: Context, signature: Signature, keywords: dict[str, Node], then: Arguments, args: list[Node]
) -> Node:
    if MORE not in keywords:
        return then(args, keywords)
    named, given, is_open = dict(keywords), [name for name in keywords if name != MORE], False
    table = named.pop(MORE)
    for index, (name, parameter) in enumerate(signature.parameters.items()):
        is_open |= parameter.kind is Parameter.VAR_KEYWORD
        if parameter.kind is Parameter.POSITIONAL_OR_KEYWORD and index < len(args):
            given.append(name)
        elif name not in named and parameter.kind in _BY_NAME:
            named[name] = _entry(e, table, parameter)
    others = e.call(library.remaining, table, tuple(named), tuple(given), is_open)
    return then(args, named | {MORE: others} if is_open else named)


def _entry(e: Context, table: Node, parameter: Parameter) -> Node:
    def absent() -> Node:
        if parameter.default is Parameter.empty:
            e.fail(TypeError, f"missing a required argument: '{parameter.name}'")
        return null(UNBOUND)

    present = e.call(ops.CONTAINS, parameter.name, table)
    return e.branch(present, partial(e.call, operator.getitem, table, parameter.name), absent)


def for_each_length(
    e: Context,
    items: Node,
    most: int,
    then: Callable[[list[Node]], Node],
    longer: Callable[[], Node],
) -> Node:
    """Write `then` for the items of a sequence at each length up to `most`."""

    def with_length(length: Node) -> Node:
        if length.type is NONE:
            return longer()
        return then(_first(e, items, len(e.unpack(length))))

    return e.split(_length_among(e, items, range(most + 1)), with_length)


def _first(e: Context, items: Node, count: int) -> list[Node]:
    return [e.call(item_at, items, index) for index in range(count)]


def _length_among(e: Context, items: Node, lengths: Iterable[int]) -> Node:
    """A union with a tuple of each length, and None for all others.

    As its members, the lengths that are invalid raise only if they occur.
    """
    size = e.call(len, items)
    cases = [
        (e.call(operator.eq, size, n), partial(e.pack, [constant(None)] * n, len)) for n in lengths
    ]
    return e.first_case(cases, lambda: constant(None))


def apply_named(e: Context, function: Node, args: Sequence[Node], names: Collection[str]) -> Node:
    """A call whose last arguments are passed by these names."""
    return e.apply(function, args, [*[None] * (len(args) - len(names)), *names])
