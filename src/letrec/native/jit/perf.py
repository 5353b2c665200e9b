"""Tells `perf` the names of compiled functions, in the file that CPython uses for its own."""

import os
import struct
from collections.abc import Iterator, Mapping

# ELF64. LLVM's bindings show the sections of an object file, but not its symbols.
_SECTION = struct.Struct("<4xI16xQQI20x")
_SYMBOL = struct.Struct("<IBxHQQ")
_SYMBOL_TABLE, _FUNCTION, _GLOBAL = 2, 2, 1


def _functions(code: bytes) -> Iterator[tuple[str, int, int, int, bool]]:
    """The name, section, offset and size of each, and whether other files can see it."""
    start, count = struct.unpack_from("<Q12xH", code, 40)
    sections = list(_SECTION.iter_unpack(code[start : start + count * _SECTION.size]))
    _, offset, size, link = next(section for section in sections if section[0] == _SYMBOL_TABLE)
    names = sections[link][1]
    for name, kind, section, at, length in _SYMBOL.iter_unpack(code[offset : offset + size]):
        if kind & 15 == _FUNCTION:
            text = code[names + name : code.index(0, names + name)].decode()
            yield text, section, at, length, kind >> 4 == _GLOBAL


def exports_of(code: bytes) -> list[str]:
    return [name for name, *_, is_global in _functions(code) if is_global]


def announce(code: bytes, exports: Mapping[str, int]) -> None:
    """The addresses of the `exports` tell where their sections have been loaded."""
    functions = list(_functions(code))
    bases = {
        section: exports[name] - at for name, section, at, _, is_global in functions if is_global
    }
    lines = (
        f"{bases[section] + at:x} {size:x} letrec::{name.removeprefix('def_')}\n"
        for name, section, at, size, _ in functions
        if section in bases
    )
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
    with open(os.open(f"/tmp/perf-{os.getpid()}.map", flags, 0o600), "w") as file:
        file.writelines(lines)
