"""Specializations in the cache on disk. Importing this module loads LLVM, but not the compiler.

The name of an entry has two parts. The first is known before any inference: the function, the
classes of the arguments and the environment. The second tells apart the variants that share it.
Quick code is followed by its LLVM text, so that any process can optimise it without the compiler.
"""

import hashlib
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from letrec.cache import environment, folder, recipes
from letrec.cache.fingerprints import code_digest
from letrec.cache.recipes import Absent, Uncacheable
from letrec.cache.world import Reading, World
from letrec.driver.specialization import CompiledCase, Job, same
from letrec.driver.tiers import Quick
from letrec.host.wrappers import unwrapped
from letrec.locks import log
from letrec.native.jit import linker
from letrec.native.jit.loader import Image
from letrec.native.jit.tiers import Deferred
from letrec.native.python.executable import Executable

_KEPT_VARIANTS = 16


def _prefix(task: Job, values: Sequence[Any], keywords: tuple[str, ...]) -> str | None:
    assert task.target
    function = unwrapped(values[0])
    for holder in ("func", "__func__"):
        function = getattr(function, holder, function)
    if isinstance(function, FunctionType):
        name = code_digest(function.__code__)
    else:
        name = str(getattr(function, "__name__", ""))
    classes = [type(value).__qualname__ for value in values]
    wanted = recipes.write(task, {})
    key = environment.key(linker.identity(task.target), name, wanted, classes, keywords)
    return key and f"program-{key}-"


def variants(task: Job, values: Sequence[Any], keywords: tuple[str, ...]) -> list[str]:
    """The names of the entries that may serve a call."""
    try:
        prefix = _prefix(task, values, keywords) if folder.limit() else None
    except Exception as error:  # the cache is never a reason for a call to fail
        log.info("cannot look in the cache: %r", error)
        return []
    return folder.names(prefix) if prefix else []


def load(name: str, values: Sequence[Any], keywords: tuple[str, ...]) -> CompiledCase | None:
    """The code of an entry, if all that it was compiled from is the same in this process."""
    try:
        entry = folder.read(name)
        return entry and _load(name, *entry, values, keywords)
    except Absent:
        return None
    except Exception as error:
        log.info("cannot load %s from the cache: %r", name, error)
        return None


def _load(
    name: str, header: Any, content: bytes, values: Sequence[Any], keywords: tuple[str, ...]
) -> CompiledCase | None:
    world = World(values)
    for step in header["steps"]:
        world.take(step)
    if world.digest() != header["digest"]:
        return None
    literals, guarded, externals = recipes.follow(header["conditions"], world.objects)
    if not all(same(values[index], value) for index, value in literals):
        return None
    guarded = dict.fromkeys(guarded)
    code, deferred = content, None
    if header["deferred"]:
        size, *facts = recipes.follow(header["deferred"], [])
        code, deferred = content[:size], Deferred(content[size:], *facts)
    image = Image.follow(header["image"], code, world.objects)
    call = Executable(image, recipes.follow(header["explain"], world.objects), deferred).load()
    return CompiledCase(
        header["signature"],
        len(values),
        keywords,
        dict(literals),
        {binding: world.read[binding] for binding in guarded},
        {binding: value for binding, value in world.read.items() if binding not in guarded},
        dict(externals),
        call,
        quick=Quick.of(call, name),
    )


def store(
    task: Job,
    values: Sequence[Any],
    made: CompiledCase,
    executable: Executable,
    reading: Callable[[], Reading],
) -> str | None:
    """Keep what was just compiled, if other processes can tell when it is right. Give its name."""
    try:
        if folder.limit() and (prefix := _prefix(task, values, made.keywords)):
            return _store(prefix, values, made, executable, reading())
    except Uncacheable as reason:
        log.info("this code is not cached, because %s", reason)
    except Exception as error:
        log.info("cannot write to the cache: %r", error)
    return None


def upgrade(name: str, executable: Executable) -> None:
    """Put optimised code in the place of an entry's quick code."""
    if (entry := folder.read(name)) and environment.is_as_imported():
        folder.write(name, entry[0] | {"deferred": None}, executable.image.code)


def _store(
    prefix: str,
    values: Sequence[Any],
    made: CompiledCase,
    executable: Executable,
    reading: Reading,
) -> str:
    world = World(values)
    world.retrace(reading)
    if objection := made.objection(values, made.keywords):
        raise Uncacheable(f"{objection} meanwhile")
    parts = made.literals.items(), made.guards, made.externals.items()
    content, facts = executable.image.code, None
    if deferred := executable.deferred:
        facts = len(content), deferred.target, deferred.seconds, deferred.may_restart
        content += deferred.source
    header = {
        "deferred": facts and recipes.write(facts, {}),
        "signature": made.signature,
        "steps": world.steps,
        "digest": world.digest(),
        "conditions": recipes.write(tuple(map(tuple, parts)), world.numbers),
        "image": executable.image.recipe(world.numbers),
        "explain": recipes.write(executable.explain, world.numbers),
    }
    if not environment.is_as_imported():
        raise Uncacheable("letrec's files have changed since it was imported")
    name = prefix + folder.digest(header, hashlib.sha256(content).hexdigest())
    folder.write(name, header, content)
    for old in folder.names(prefix)[_KEPT_VARIANTS:]:
        folder.remove(old)
    return name
