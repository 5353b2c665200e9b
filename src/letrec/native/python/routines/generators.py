"""The locks of the `np.random.Generator`s that a call draws from.

NumPy draws without the GIL, under a lock for each bit generator. Taking it for every draw would
cost more than the draw, so a call takes it at its first and keeps it until it next needs the GIL:
to call Python, to run signal handlers, or to return. It never waits for a lock while it holds
another, so calls cannot deadlock.
"""

from letrec.native import cpython
from letrec.native.assembly import I1, I8, I64, PTR, VOID, Code, Field, Value, local
from letrec.native.python.routines import context as c
from letrec.native.python.routines import turns
from letrec.native.python.routines.errors import propagate_if
from letrec.native.runtime import calls
from letrec.native.runtime import structures as s

MID_EPOCH = -1
"""In place of a `Pinning`, where the epoch cannot end."""
_COLD = "cold noinline optnone"
# An entry of the context's `LOCKS`. Those in use come first, and each owns its references.
_GENERATOR, _BITS, _LOCK = (Field(8 * index, PTR, c.LOCKS.region) for index in range(3))


def _entry(f: Code, index: Value | int) -> Value:
    return f.context + c.LOCKS.offset + index * c.LOCK_SIZE


def _checked(f: Code, result: Value) -> Value:
    propagate_if(f, result.eq(0))
    return result


def _attribute(f: Code, python: Value, name: str) -> Value:
    return _checked(f, cpython.get_attribute(f, python, f.module.name(f, name)))


@local(VOID, attributes=_COLD)
def unlock_generators(f: Code) -> None:
    """Runs no Python code, which a signal could interrupt. An error that is set stays set."""
    error = [f.reserve(PTR) for _ in range(3)]
    cpython.fetch_error(f, *error)
    with f.range(0, f.context[c.LOCK_COUNT]) as index:
        entry = _entry(f, index)
        release = cpython.get_attribute(f, entry[_LOCK], f.module.name(f, "release"))
        for python in (cpython.call_object(f, release, 0), release, entry[_LOCK]):
            cpython.decref(f, python)
        cpython.decref(f, entry[_GENERATOR])
        entry[_GENERATOR] = 0
    f.context[c.LOCK_COUNT] = f.context[c.UNLOCK] = 0
    cpython.restore_error(f, *(part[s.POINTER] for part in error))


@local(VOID, PTR, attributes=_COLD)
def lock_generator(f: Code, request: Value) -> None:
    """Adds an entry for a generator, and leaves the GIL as it was.

    The request holds it and the `Pinning` with which a writer's epoch ends if it must wait.
    """
    generator, pinning = request[s.POINTER], request[Field(8, I64)]
    thread = f.context[c.THREAD_STATE]
    with f.when(thread.ne(0)):
        cpython.acquire_gil(f, thread)
        f.context[c.THREAD_STATE] = 0
    source = _attribute(f, generator, "bit_generator")
    lock, capsule = (_attribute(f, source, name) for name in ("lock", "capsule"))
    acquire, taken = _attribute(f, lock, "acquire"), f.variable(I1, False)

    def attempt(wait: bool) -> Value:
        answer = _checked(f, cpython.call_with_one(f, acquire, f.module.object(f, wait)))
        cpython.decref(f, answer)
        return answer.eq(f.module.object(f, True))

    with f.when(f.context[c.LOCK_COUNT] < c.MAX_LOCKS):
        taken.value = attempt(wait=False)
    with f.when(~taken.value):
        unlock_generators(f)
        with f.when((pinning >= 0) & f.context[c.HOLDS_LOCK]):
            turns.end_epoch(f, pinning.convert("trunc", I8))
        attempt(wait=True)
    entry = _entry(f, f.context[c.LOCK_COUNT])
    cpython.incref(f, generator)  # or a new one could get its address
    entry[_GENERATOR], entry[_LOCK] = generator, lock
    entry[_BITS] = cpython.capsule_content(f, capsule, f.module.string(f, "BitGenerator"))
    f.context[c.LOCK_COUNT] += 1
    f.context[c.UNLOCK] = unlock_generators.pointer(f)
    for python in (acquire, capsule, source):
        cpython.decref(f, python)
    with f.when(thread.ne(0)):
        f.context[c.THREAD_STATE] = cpython.release_gil(f)


@local(PTR, PTR, I64, attributes="noinline")
def find_bits(f: Code, generator: Value, pinning: Value) -> None:
    with f.range(0, f.context[c.LOCK_COUNT]) as index:
        entry = _entry(f, index)
        with f.when(entry[_GENERATOR].eq(generator)):
            f.ret(entry[_BITS])
    calls.on_thread_stack(f, lock_generator.pointer(f), f.spill([generator, pinning]))
    f.ret(_entry(f, f.context[c.LOCK_COUNT] - 1)[_BITS])


@local(PTR, PTR, I64)
def locked_bits(f: Code, generator: Value, pinning: Value) -> None:
    """The `bitgen_t *` of a generator, which may be used until the call next polls."""
    with f.when(_entry(f, 0)[_GENERATOR].eq(generator)):
        f.ret(_entry(f, 0)[_BITS])
    f.ret(find_bits(f, generator, pinning))
