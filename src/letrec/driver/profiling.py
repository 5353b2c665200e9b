"""Compiles a call with probes, and samples it while it runs."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from letrec.analysis.aliases import Aliases
from letrec.driver.compilation import prepare, verdicts
from letrec.driver.dispatch import Dispatcher, compiler
from letrec.driver.reports import Profile, ProfiledLine
from letrec.driver.specialization import CompiledCase
from letrec.host.entry import Entry, TapeOverflow
from letrec.locks import uninterrupted
from letrec.native.target import Target

with uninterrupted():
    from letrec.native.compiler import build
    from letrec.native.lowering.probes import EFFECTS, Line, Probes
    from letrec.native.sampler import sampling

_SECONDS = 0.25
"""How long a call that changes nothing is repeated."""


def _writes(entry: Entry) -> bool:
    return bool(entry.sharing.written) or Aliases(entry.function).writes_outside


def profile(dispatcher: Dispatcher, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Profile:
    with suppress(TapeOverflow):
        return _profile(dispatcher, args, kwargs)
    dispatcher.has_overflowed = True
    return _profile(dispatcher, args, kwargs)


def _profile(dispatcher: Dispatcher, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Profile:
    source, task, keywords = dispatcher.source, dispatcher.task, tuple(kwargs)
    values = (source, *args, *kwargs.values())
    with compiler(source):
        inferred, run_passes = prepare(task, values, keywords, dispatcher.has_overflowed)
        writes = _writes(inferred.entry)
        notes: defaultdict[Line, list[str]] = defaultdict(list)
        for at, verdict in verdicts(run_passes()):
            notes[at.file, at.line].append(" ".join(verdict.replace("^", "").split()))
        probes = Probes(inferred.entry.function)
        code = build(inferred.entry, task.target or Target(), probes)[0].load()
    call = CompiledCase("", len(values), keywords, {}, {}, {}, inferred.externals, code)
    with sampling(probes.table.ctypes.data, 2 * len(probes.lines) + 2) as counts:
        calls, started = 0, time.perf_counter()
        while True:
            call(*values)
            calls, elapsed = calls + 1, time.perf_counter() - started
            if writes or probes.table[EFFECTS] or elapsed > _SECONDS:
                break
    samples = int(counts.sum())
    seconds = (counts.sum(1) * (elapsed / calls / max(samples, 1))).reshape(-1, 2).tolist()
    lines, by_line = [], counts.reshape(-1, 2, 2).sum(1).tolist()
    for line, number in probes.lines.items():
        (forward, reverse), tape = seconds[number], probes.kept(line) // calls
        alone, shared = by_line[number]
        if shared > alone / 10:
            notes[line].append(
                f"on several threads for {shared / (alone + shared):.0%} of its time"
            )
        lines.append(ProfiledLine(*line, forward, reverse, tape, tuple(notes[line])))
    lines.sort(key=lambda line: (-line.seconds, -line.tape))
    return Profile(dispatcher.name, elapsed / calls, sum(seconds[0]), tuple(lines), calls, samples)
