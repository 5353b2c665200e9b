"""From a call to a specialization. Importing this module loads the core of the compiler."""

import inspect
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from itertools import groupby
from typing import Any

import letrec.semantics  # noqa: F401  (registers the rules)
from letrec import pipeline
from letrec.analysis.restarts import has_effects
from letrec.analysis.type_properties import contents
from letrec.cache.recipes import Uncacheable
from letrec.cache.world import Reading
from letrec.driver.specialization import CompiledCase, Job
from letrec.driver.tiers import Quick, has_tiers
from letrec.errors import Position
from letrec.frontend.functions import lower
from letrec.host.bindings import Binding
from letrec.host.entry import Entry
from letrec.host.wrappers import Lowered, position_of
from letrec.infer.inputs import Inputs, type_hints
from letrec.infer.solve import Inferred, infer
from letrec.ir.components import reachable
from letrec.ir.types import Array, Handle, Heap, Opaque, Scalar, Static, Tuple, Type, Union
from letrec.native import Start, Target, compile_entry
from letrec.primitives.pullback import READER
from letrec.settings import DEFAULT_TAPE_LIMIT, tape_limit
from letrec.vectorize import best_by_line
from letrec.vectorize.blocks.claims import REFUSED

_MOST_TUNED_VERSIONS = 2
"""How many versions of one signature may be tuned to short axes, before one serves all sizes."""


def stages() -> list[str]:
    return ["parse", *pipeline.PASSES, *pipeline.FINAL, *pipeline.NATIVE, "llvm"]


def _infer(
    task: Job, values: Sequence[Any], keywords: tuple[str, ...], earlier: Sequence[Inputs] = ()
) -> Inferred:
    source, hints = values[0], []
    if inspect.isfunction(source):
        known, code = type_hints(source), source.__code__
        names = code.co_varnames[: min(code.co_argcount, len(values) - 1 - len(keywords))]
        hints = [known.get(name) for name in names]
    describe = partial(Inputs, values, [None, *hints, *[None] * len(values)], earlier)
    return infer(task.requests, values, keywords, describe, position_of(source))


def specialize(
    task: Job,
    values: Sequence[Any],
    keywords: tuple[str, ...],
    current: Sequence[CompiledCase],
    has_overflowed: bool,
) -> CompiledCase:
    """Compile a call. It may widen one of the `current` versions, which it has failed to fit."""
    earlier = [known.inputs for known in current if known.inputs]
    inferred = _infer(task, values, keywords, earlier)
    signature = f"({', '.join(map(repr, inferred.inputs.args[1:]))})"
    may_tune = sum(known.signature == signature for known in current) < _MOST_TUNED_VERSIONS
    sample = _sample(inferred, values) if may_tune else None
    passes = _passes(task, inferred, sample, has_overflowed)
    start = _start(inferred.entry) if task.target and not has_overflowed else Start.OPTIMISED
    pipeline.run(passes, inferred.entry.function)
    compiled = task.target and compile_entry(inferred.entry, task.target, start)
    made = CompiledCase(
        signature,
        len(values),
        keywords,
        inferred.literals,
        inferred.guards,
        {binding: binding.get() for binding in inferred.assumed},
        inferred.externals,
        compiled.call if compiled else _interpreted(inferred.entry),
        inferred.inputs,
    )
    inferred.inputs.forget_values()
    if compiled:
        from letrec.driver.stored import store

        entry = store(task, values, made, compiled.executable, partial(_reading, inferred))
        made.quick = Quick.of(made.code, entry)
    return made


def _start(entry: Entry) -> Start:
    """Asked ahead of the passes, since the analysis cannot see through a tape."""
    # A pullback goes on with the code that made it, however often it is called.
    if not has_tiers() or READER in reachable([entry.function.result_type], contents):
        return Start.OPTIMISED
    sharing = entry.sharing  # a flag that was seen or a signal that was caught may not come again
    listens = sharing.takes_turns or sharing.defers_signals
    if listens or has_effects(entry.function, but_warnings=True):
        return Start.QUICK_WITHOUT_LOOPS
    return Start.QUICK


def _passes(
    task: Job, inferred: Inferred, sample: Sequence[Any] | None, has_overflowed: bool
) -> pipeline.Passes:
    is_tight = has_overflowed or (bool(task.target) and tape_limit() != DEFAULT_TAPE_LIMIT)
    shared = inferred.entry.sharing.written
    return pipeline.typed_passes(
        sample, task.batch, bool(task.target), is_tight=is_tight, shared=shared
    )


def _sample(inferred: Inferred, values: Sequence[Any]) -> list[Any]:
    """The arguments of the entry for this call."""
    return [{name: binding.get() for name, binding in inferred.externals.items()}, *values]


def _interpreted(entry: Entry) -> Callable[..., Any]:
    from letrec.interpreter.boundary import interpret

    return partial(interpret, entry)


def _reading(inferred: Inferred) -> Reading:
    if pipeline.is_extended():
        raise Uncacheable("a pass has been added")
    if inferred.unrepeatable:
        raise Uncacheable(inferred.unrepeatable)
    inputs = inferred.inputs
    data: dict[Binding | None, list[Any]] = {None: _mentioned(inputs.args)}
    for binding in inferred.externals.values():
        data[binding] = _mentioned([inputs.externals[binding]])
    return Reading([*inferred.guards, *inferred.assumed], data)


def _mentioned(types: Iterable[Type]) -> list[Any]:
    """The classes and other objects in some types, and in all that those hold."""
    todo: deque[Any] = deque(types)
    found, seen = [], set()
    while todo:
        if id(item := todo.popleft()) in seen:
            continue
        seen.add(id(item))
        match item:
            case Static():
                found.append(item.value)
            case Handle():
                todo.append(item.cls)
            case Heap():
                todo += item.cls, *item.fields.values()
            case Tuple():
                todo += item.kind, *item.items
            case Union():
                todo += item.members
            case Scalar() | Array() | Opaque():
                pass
            case Type():
                todo += (part for name, part in vars(item).items() if name != "key")
            case _ if is_dataclass(item) and not isinstance(item, type):
                todo += (getattr(item, field.name) for field in fields(item))
            case _ if type(item) is tuple:
                todo += item
            case _:
                found.append(item)
    return found


def prepare(
    task: Job, values: Sequence[Any], keywords: tuple[str, ...], has_overflowed: bool = False
) -> tuple[Inferred, Callable[..., dict[str, Any]]]:
    """The typed program for one call, and what runs its passes up to a stage."""
    inferred = _infer(task, values, keywords)
    passes = _passes(task, inferred, _sample(inferred, values), has_overflowed)
    return inferred, partial(pipeline.run, passes, inferred.entry.function)


def _of_loops(reports: dict[str, Any]) -> list[tuple[Position, str]]:
    """The loops that copy a checkpoint have the line of the user's, and must not speak for it."""
    blocks = reports["blocks"] | (reports["batch"].loops if reports["batch"] else {})
    blocks |= reports["stack"] | reports["differentiate"]
    refused = {loop: text for loop, text in blocks.items() if text.startswith(REFUSED)}
    stacked = {loop: text for loop, text in blocks.items() if loop not in refused}
    lanes = best_by_line(
        {**reports["vectorize"], **reports["prevectorize"]}, stacked, reports["segment"]
    )
    return sorted(
        [
            *dict.fromkeys([*best_by_line(stacked), *lanes]),
            *best_by_line(refused),
            *best_by_line(reports["parallelize"], reports["sums"]),
        ],
        key=lambda x: (x[0].file, x[0].line),
    )


def verdicts(reports: dict[str, Any]) -> list[tuple[Position, str]]:
    """What the passes have done with each line, and what has stopped them."""
    return [*_of_loops(reports), *(reports["batch"].verdicts.items() if reports["batch"] else ())]


def text(task: Job, values: Sequence[Any], keywords: tuple[str, ...], stage: str) -> str:
    """The program for a call after one of the `stages`."""
    from letrec.ir.printer import show

    source = values[0]
    if stage == "parse":
        is_lowered = isinstance(source, Lowered)
        return show(source.graph if is_lowered else lower(getattr(source, "__func__", source)))
    inferred, run_passes = prepare(task, values, keywords)
    run_passes(stage)
    entry = inferred.entry
    if stage == "llvm":
        return compile_entry(entry, task.target or Target()).llvm
    if stage in pipeline.NATIVE:
        pipeline.run(pipeline.NATIVE, entry.function, stage)
    return show(entry.function)


def explanation(task: Job, values: Sequence[Any], keywords: tuple[str, ...]) -> str:
    """What becomes of the loops and products of a call, and the stops that it may reach."""
    inferred, run_passes = prepare(task, values, keywords)
    reports = run_passes("vectorize")
    lines = (
        list(found) for _, found in groupby(_of_loops(reports), lambda x: (x[0].file, x[0].line))
    )
    parts = ["\n  ".join([found[0][0].excerpt(), *(text for _, text in found)]) for found in lines]
    parts.append(str(reports["batch"] or "Nothing is batched: `batch=False` has turned it off."))
    return "\n\n".join(
        [*parts, *(f"The call stops if it gets here: {s()}" for s in inferred.stops)]
    )
