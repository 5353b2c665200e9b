"""Dicts with fixed string keys, which are records, and the way from them to hash tables."""

import functools
from collections.abc import Callable
from typing import NoReturn

from letrec.frontend import ops
from letrec.host.unbound import MISSING
from letrec.infer.interface import Context, rule
from letrec.infer.kinds import Keywords
from letrec.infer.memory import plain
from letrec.infer.starred import as_kwargs, pack_keywords, takes_any_count, unpack_keywords
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import BOOL, STR, Record, Tuple
from letrec.library.python import tables
from letrec.library.registry import takes_unions
from letrec.primitives.sharing import VISIT
from letrec.primitives.text import STR_EQUAL
from letrec.semantics.attributes import read_field


def _keys(entries: Node) -> tuple[str, ...]:
    """The keys of a dict, of `**kwargs`, or of the entries that a dict is being built from."""
    if isinstance(entries.type, Record):
        return tuple(entries.type.fields)
    assert isinstance(entries.type, Tuple)
    return entries.type.kind.names if isinstance(entries.type.kind, Keywords) else ()


def _all_keys(e: Context, entries: Node) -> tuple[str, ...]:
    """The keys, for code that is wrong if others add one during the call."""
    if isinstance(entries.type, Record):
        e.emit(VISIT, entries)
    return _keys(entries)


@rule(ops.ADD_ENTRY)
@takes_unions
def _add_entry(e: Context, entries: Node, key: Node, value: Node) -> Node:
    def add(entries: Node) -> Node:
        if isinstance(entries.type, Tuple):
            if key.type is STR and (name := e.known(key)) is not MISSING:
                return pack_keywords(e, unpack_keywords(e, entries) | {name: value})
            entries = e.call(tables.new_table, entries)
        e.call(tables.put, entries, key, value)
        return entries

    return e.split(entries, add)


@rule(ops.NAMED_ENTRIES)
@takes_unions
def _named_entries(e: Context, *parts: Node) -> Node:
    return pack_keywords(e, dict(zip(map(e.known, parts[::2]), parts[1::2], strict=True)))


@rule(ops.BUILD_DICT)
def _build_dict(e: Context, entries: Node) -> Node:
    if not isinstance(entries.type, Tuple):
        return entries
    if not _keys(entries) or _keys(entries) in e.program.choices.open_dicts:
        return e.call(tables.new_table, entries)
    return e.new_record(dict, unpack_keywords(e, entries))


@rule(dict)
@takes_any_count
@takes_unions
def _dict(e: Context, source: Node | None = None, /, **named: Node) -> Node:
    entries = as_kwargs(e, named)
    return e.call(tables.combined, source, entries) if source else _build_dict(e, entries)


@rule(dict.__len__)
def _size(e: Context, entries: Node) -> Node:
    return constant(len(_all_keys(e, entries)))


@rule(dict.__iter__)
def _iterate_keys(e: Context, entries: Node) -> Node:
    return e.lift(_all_keys(e, entries))


@rule(dict.__getitem__)
def _item(e: Context, entries: Node, key: Node) -> Node:
    def read(name: str) -> Node:
        is_record = isinstance(entries.type, Record)
        return read_field(e, entries, name) if is_record else unpack_keywords(e, entries)[name]

    def absent() -> NoReturn:
        _all_keys(e, entries)
        e.throw(e.call(KeyError, key))

    key = plain(e, key)
    names = _keys(entries) if key.type is STR else ()
    if (known := e.known(key)) is not MISSING:
        return read(known) if known in names else absent()
    cases: list[tuple[Node, Callable[[], Node]]] = [
        (e.emit(STR_EQUAL, key, constant(name), type=BOOL), functools.partial(read, name))
        for name in names
    ]
    return e.first_case(cases, absent)


@rule(dict.__setitem__)
@takes_unions
def _set_item(e: Context, entries: Node, key: Node, value: Node) -> None:
    name = e.known(plain(e, key))
    if not (isinstance(entries.type, Record) and isinstance(name, str) and name in _keys(entries)):
        _open(e, entries)
    e.set_field(entries, name, value)


@rule(dict.update)
@takes_unions
def _update(e: Context, entries: Node, /, *sources: Node, **named: Node) -> None:
    """A dict of defaults keeps its keys, and the types of the values that are not replaced."""
    is_fixed = all(isinstance(x.type, Record) and x.type.cls is dict for x in (entries, *sources))
    if not is_fixed or len(sources) > 1:
        _open(e, entries)
    given = {name: read_field(e, x, name) for x in sources for name in _keys(x)} | named
    if given.keys() - _keys(entries):
        _open(e, entries)
    for name, value in given.items():
        e.set_field(entries, name, e.allocated(value))


@rule(dict.pop, dict.popitem, dict.setdefault, dict.clear, dict.__delitem__, dict.__ior__)
@takes_unions
def _open(e: Context, entries: Node, /, *args: Node, **keywords: Node) -> NoReturn:
    """The keys of this dict change, so start again with all like it as tables."""
    if isinstance(entries.type, Record):
        e.program.choices.open([_keys(entries)])
    e.unsupported("changing the keywords of a library call is not supported")
