"""From a call to the specialization that serves it: one at hand, one on disk, or a new one."""

import gc
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from letrec.cache import environment, folder  # noqa: F401  (it notes the time of the import)
from letrec.driver.pools import KEPT_SPECIALIZATIONS, pool_of
from letrec.driver.specialization import CompiledCase, Job, same
from letrec.errors import CompileError, Position
from letrec.frontend.defaults import Default
from letrec.host.entry import Mismatch, Overdue, TapeOverflow
from letrec.host.progress import showing_progress
from letrec.host.snapshots import thawed
from letrec.host.wrappers import position_of
from letrec.locks import compiling, is_from_signal, log, uninterrupted

if TYPE_CHECKING:
    from letrec.native.python.call_table import Row

T = TypeVar("T")

_COMPILER_FRAMES = 40_000
_MANY_MODULES, _MOST_AGED = 50, 500_000


@contextmanager
def compiler(source: Any, *, runs_passes: bool = True) -> Iterator[None]:
    """One compilation at a time, whose errors are as the user should see them."""
    with compiling:
        handled, position = sys.exception(), position_of(source)
        try:
            with _set_for_passes() if runs_passes else nullcontext():
                yield
        except Exception as error:
            raise _as_the_user_sees(error, handled, position) from None


@contextmanager
def _set_for_passes() -> Iterator[None]:
    """They recurse on the nesting of the source."""
    limit, collecting, modules = sys.getrecursionlimit(), gc.isenabled(), len(sys.modules)
    try:
        sys.setrecursionlimit(limit + _COMPILER_FRAMES)
        # The passes make many objects and few cycles, and a collection walks the user's too.
        gc.disable()
        yield
    finally:
        if sys.getrecursionlimit() == limit + _COMPILER_FRAMES:  # or another thread has set it
            sys.setrecursionlimit(limit)
        if collecting:
            if len(sys.modules) - modules >= _MANY_MODULES:
                _age_new_objects()
            gc.enable()


def _age_new_objects() -> None:
    """Move them to the collector's oldest generation, without the two walks that lead there.

    That is for the modules of a first call, which stay. Its garbage waits for a full collection.
    """
    if gc.get_count()[0] <= _MOST_AGED and not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()


def with_room(function: Callable[..., T], *args: Any) -> T:
    """Call a function that recurses deeply and often.

    CPython keeps frames in chunks of 16 KB, and maps and unmaps one whenever a call crosses their
    edge, which took a fifth of inference's time. A huge frame gets a chunk of twice its size.
    """
    return function(*args)


with_room.__code__ = with_room.__code__.replace(co_stacksize=1 << 16)


def _as_the_user_sees(
    error: Exception, handled: BaseException | None, position: Position | None
) -> BaseException:
    """What to raise for a compilation that failed while the caller was handling `handled`."""
    earlier = error.__context__
    while isinstance(earlier, Exception) and earlier is not handled:
        earlier = earlier.__context__
    if earlier is not None and earlier is not handled:
        return earlier  # Ctrl-C, after which a pass could not tidy up what is dropped anyway
    if is_from_signal(error):
        return error
    if isinstance(error, CompileError):
        # A new exception, so that its traceback holds none of the compiler's frames.
        return CompileError(error.message, error.position or position, error.hint, error.callers)
    if isinstance(error, RecursionError):
        return CompileError("this program is nested too deeply to compile", position)
    # As itself, it would look like an exception of the user's program.
    raise CompileError(f"internal error in letrec: {error!r}", position) from error


def load_compiler() -> None:
    """Rules register as they are imported, so an import must not stop half way."""
    with compiling, uninterrupted():
        import_module("letrec.driver.compilation")


def _stored() -> Any:
    if "letrec.driver.stored" not in sys.modules:
        with uninterrupted():
            import_module("letrec.driver.stored")
    return sys.modules["letrec.driver.stored"]


def _row(made: CompiledCase, values: Sequence[Any]) -> "Row":
    from letrec.native.python.call_table import row

    guards = {key: value for key, value in made.guards.items() if type(key) is not Default}
    conditions = list(map(type, values)), made.keywords, made.literals, guards
    return row(made.code, *conditions, made.externals)


def _is_jit_disabled() -> bool:
    return os.environ.get("LETREC_DISABLE_JIT", "") not in ("", "0")


def _has_own_passes() -> bool:
    """The disk cache knows nothing of a pass that the user has added."""
    pipeline = sys.modules.get("letrec.pipeline")
    return bool(pipeline and getattr(pipeline, "is_extended", bool)())


class Dispatcher:
    """Calls one function for one task.

    `call` serves every case. Whenever it has found new optimised code, it has `front`, the object
    that the user holds, serve the same calls without it.
    """

    def __init__(self, front: Any, source: Any, task: Job, *, runs_in_python: bool) -> None:
        self.source, self.task = source, task
        self.used: tuple[CompiledCase, ...] = ()
        """The specializations that have served a call, the newest first."""
        self._installed: list[CompiledCase] = []
        self._front, self._runs_in_python = weakref.ref(front), runs_in_python
        self._pool = pool_of(source)
        self.has_overflowed = False
        """Whether a tape has passed its limit, so that new code has to be able to recompute."""

    @property
    def name(self) -> str:
        name = str(getattr(self.source, "__qualname__", type(self.source).__qualname__))
        for request in self.task.requests:
            name = f"{request.name}({name})"
        return name

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self.used and self._runs_in_python and _is_jit_disabled():
            named = {name: thawed(value) for name, value in kwargs.items()}
            return self.source(*map(thawed, args), **named)
        values, keywords = (self.source, *args, *kwargs.values()), tuple(kwargs)
        for specialization, entry in self._candidates(values, keywords):
            fits = True
            try:
                if quick := specialization.quick:
                    with suppress(Overdue):
                        result = quick.attempt(specialization, *values)
                        quick.between_prompts(partial(self._optimise, specialization))
                        return result
                    self._optimise(specialization)
                return specialization(*values)
            except Mismatch as error:
                fits = False
                self.has_overflowed |= isinstance(error, TapeOverflow)
            finally:
                if fits and specialization not in self.used:
                    self._adopt(specialization, entry)
                if fits and not specialization.quick and specialization not in self._installed:
                    self._install(specialization, values)
        raise CompileError(
            "the arguments changed while they were being read, or are not the data they seem",
            position_of(self.source),
        )

    def _candidates(
        self, values: Sequence[Any], keywords: tuple[str, ...]
    ) -> Iterator[tuple[CompiledCase, str | None]]:
        """Code that is right if the types are, the cheapest first, with its name if from disk.

        No lock is held at a `yield`.
        """
        seen: set[CompiledCase] = set()
        entries: list[str] | None = None if self.task.target else []
        while True:
            for known in (*self.used, *self._pool[self.task]):
                if known not in seen:
                    seen.add(known)
                    is_stale = known not in self.used and known.was_patched()
                    if not (is_stale or known.objection(values, keywords)):
                        yield known, None
            with compiler(self.source):
                if not seen.issuperset(self._pool[self.task]):
                    continue  # another thread was first
                if entries is None:
                    entries = (
                        [] if _has_own_passes() else _stored().variants(self.task, values, keywords)
                    )
                if entry := entries.pop(0) if entries else None:
                    made = _stored().load(entry, values, keywords)
                else:
                    had_overflowed = self.has_overflowed
                    self._pool.add(self.task, made := self._compile(values, keywords))
            if made:
                yield made, entry
            if not entry and had_overflowed == self.has_overflowed:
                return

    def _adopt(self, made: CompiledCase, entry: str | None) -> None:
        if entry:
            log.info("loaded %s%s from the cache", self.name, made.signature)
            self._pool.add(self.task, made)
            folder.mark_used(entry)
        self.used = (made, *self.used)[:KEPT_SPECIALIZATIONS]

    def _install(self, made: CompiledCase, values: Sequence[Any]) -> None:
        if self.task.target and (front := self._front()) is not None:
            from letrec.native.python.call_table import install

            made.row = made.row or _row(made, values)
            ready: list[CompiledCase] = []
            while ready != (ready := [s for s in self.used if s.row]):  # threads may race here
                install(front, self.source, [s.row for s in ready if s.row], same, self.call)
                self._installed = ready

    def _optimise(self, made: CompiledCase) -> None:
        """The user's code may run meanwhile, so the process's settings are left alone."""
        with compiler(self.source, runs_passes=False):
            if not (quick := made.quick):
                return  # another thread was first
            started = time.perf_counter()
            with showing_progress(self.name):
                executable = quick.loaded.executable.optimised()
            made.code, made.quick = executable.load(), None
            if quick.entry:
                _stored().upgrade(quick.entry, executable)
        seconds = time.perf_counter() - started
        log.info("optimised %s%s in %.2f s", self.name, made.signature, seconds)

    def _compile(self, values: Sequence[Any], keywords: tuple[str, ...]) -> CompiledCase:
        started, at_hand = time.perf_counter(), self.used or self._pool[self.task][::-1]
        current = [known for known in at_hand if not known.objection(values, keywords)]
        if self.has_overflowed:
            reason: str | None = "its tape has to keep to `tape_limit`"
        elif current:
            reason = "the arguments or the globals have new types"
        else:
            reason = at_hand[0].objection(values, keywords) if at_hand else "first call"
        log.info("compiling %s: %s", self.name, reason)
        load_compiler()
        from letrec.driver.compilation import specialize

        with showing_progress(self.name):
            made = with_room(specialize, self.task, values, keywords, current, self.has_overflowed)
        seconds = time.perf_counter() - started
        log.info("compiled %s%s in %.2f s", self.name, made.signature, seconds)
        return made
