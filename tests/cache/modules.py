"""Loading a program as a new process would."""

import linecache
import sys
import types

PRELUDE = (
    "import abc, dataclasses, enum, functools, math, numbers, typing, numpy as np, letrec\n"
    "from dataclasses import dataclass, field\n"
)


def load(folder, name, text, **names):
    """A module that shares no object with the last one of its name, as in a new process."""
    (path := folder / f"{name}.py").write_text(PRELUDE + text + "\n", encoding="utf-8")
    linecache.cache.pop(str(path), None)
    sys.modules[name] = module = types.ModuleType(name)
    vars(module).update(names, ARGS=(1.5,))
    exec(compile(path.read_text(encoding="utf-8"), str(path), "exec"), vars(module))
    return module


def load_program(folder, text, name="edited"):
    first, _, second = text.rpartition("\n---\n")
    return load(folder, name, second, other=load(folder, f"{name}_other", first))
