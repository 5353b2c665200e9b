"""From a call to a specialization. Importing this module loads the whole compiler."""

import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

from letrec.frontend.functions import lower
from letrec.infer.inputs import Inputs, type_hints
from letrec.infer.solve import Inferred, infer
from letrec.ir.printer import show
from letrec.native import Target, compile_entry
from letrec.pipeline import PASSES, run_passes
from letrec.specialization import Specialization, Task
from letrec.wrappers import Lowered, position_of

STAGES = ["parse", *PASSES, "llvm"]


def _infer(
    task: Task, values: Sequence[Any], keywords: tuple[str, ...], earlier: Sequence[Inputs] = ()
) -> Inferred:
    source, hints = values[0], []
    if inspect.isfunction(source):
        known, code = type_hints(source), source.__code__
        names = code.co_varnames[: min(code.co_argcount, len(values) - 1 - len(keywords))]
        hints = [known.get(name) for name in names]
    describe = partial(Inputs, values, [None, *hints, *[None] * len(values)], earlier)
    return infer(task.requests, values, keywords, describe, position_of(source))


def specialize(
    task: Task, values: Sequence[Any], keywords: tuple[str, ...], current: Sequence[Specialization]
) -> Specialization:
    """Compile a call. It may widen one of the `current` versions, which it has failed to fit."""
    inferred = _infer(task, values, keywords, [known.inputs for known in current if known.inputs])
    run_passes(inferred.entry.function)
    if task.target:
        code = compile_entry(inferred.entry, task.target).call
    else:
        from letrec.interpreter.boundary import interpret

        code = partial(interpret, inferred.entry)
    inferred.inputs.forget_values()
    return Specialization(
        f"({', '.join(map(repr, inferred.inputs.args[1:]))})",
        len(values),
        keywords,
        inferred.literals,
        inferred.guards,
        inferred.externals,
        inferred.assigned,
        code,
        inferred.inputs,
    )


def text(task: Task, values: Sequence[Any], keywords: tuple[str, ...], stage: str) -> str:
    """The program for a call after one of the `STAGES`."""
    source = values[0]
    if stage == "parse":
        is_lowered = isinstance(source, Lowered)
        return show(source.graph if is_lowered else lower(getattr(source, "__func__", source)))
    entry = _infer(task, values, keywords).entry
    run_passes(entry.function, until=stage)
    if stage == "llvm":
        return compile_entry(entry, task.target or Target()).llvm
    return show(entry.function)
