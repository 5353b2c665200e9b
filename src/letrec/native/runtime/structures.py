"""The memory layouts that generated code and the runtime share, and how a routine joins it."""

from collections.abc import Callable
from enum import IntEnum

from letrec.native.assembly import I1, I8, I16, I32, I64, PTR, Field, Region, Routine

SHARED: list[Routine] = []
"""What the runtime exports."""


def shared(
    result: str, *parameters: str, attributes: str = "", context: bool = True
) -> Callable[[Callable[..., None]], Routine]:
    """Makes a routine of the runtime from a Python function that writes its body."""

    def define(body: Callable[..., None]) -> Routine:
        name = f"letrec.{body.__name__}"
        SHARED.append(Routine(name, result, parameters, attributes, body, True, context))
        return SHARED[-1]

    return define


class _Structure:
    """Lays fields out one after another, in whole words."""

    def __init__(self, start: int, region: Region) -> None:
        self.size = start
        self._region = region

    def field(self, type_: str, size: int = 8) -> Field:
        self.size += size
        return Field(self.size - size, type_, self._region)


POINTER, INTEGER = Field(0, PTR), Field(0, I64)

# Every block of the heap starts with a count and a header that says how to free it.
COUNT = Field(0, I64, Region.HEADER)
LINK = Field(0, PTR, Region.HEADER)
"""In place of the count, the next dead or free block."""
HEADER = Field(8, I64, Region.HEADER)
BLOCK_SIZE = Field(8, I16, Region.HEADER)
"""In bytes, or zero for a block larger than `SMALL`."""
FLAGS = Field(10, I8, Region.HEADER)
KIND = Field(11, I8, Region.HEADER)
REFERENCE_COUNT = Field(12, I32, Region.HEADER)
"""How many counted references lead the fields of a record, or each item of a list."""
PAYLOAD = 16
SMALL = 4096


class Kind(IntEnum):
    RECORD = 0
    LIST = 1
    TAPE = 2


def header(kind: Kind = Kind.RECORD, references: int = 0) -> int:
    """A header, but for the size."""
    return kind << 24 | references << 32


# The owner of an array: a record without references, which for a native array holds the elements.
_buffer = _Structure(PAYLOAD, Region.FIELD)
NDARRAY = _buffer.field(PTR)
"""The array that this one came from or has gone out as, if any."""
DISPLACEMENT = _buffer.field(I64)
"""Once there is an `NDARRAY`, how far its memory lies from the native elements."""
ELEMENTS = _buffer.size
READ_ONLY = 1
GUARDED = Field(PAYLOAD, PTR, Region.FIELD)
"""A read-only view of a writable array has an owner with one reference: that array's owner."""

_list = _Structure(PAYLOAD, Region.FIELD)
STORAGE = _list.field(PTR)
"""The block that holds the contents of a list or a tape, from its `PAYLOAD` on."""
LENGTH = _list.field(I64)
CAPACITY = _list.field(I64)
ITEM_SIZE = _list.field(I64)
LIST_SIZE = _list.size

# Plain words grow up from the start of a tape's storage and references down from its end.
_tape = _Structure(STORAGE.offset + 8, Region.FIELD)
PLAIN_TOP = _tape.field(PTR)
REFERENCE_TOP = _tape.field(PTR)
TAPE_END = _tape.field(PTR)
TAPE_SIZE = _tape.size

SITE = Field(PAYLOAD, I64, Region.FIELD)
"""Of an exception: where it was made. Its payload follows, a word for each value."""

# The context: all the state of one call. Its first part is zeroed when the call ends.
_context = _Structure(0, Region.CONTEXT)
FUEL = _context.field(I64)
"""Work that may be done before the next poll."""
STACK_LIMIT = _context.field(PTR)
LIVE = _context.field(I64)
CHUNK_TOP = _context.field(PTR)
CHUNK_END = _context.field(PTR)
ARGUMENTS = _context.field(PTR)
RESULT = _context.field(PTR)
ANSWER = _context.field(PTR)
"""The Python object that the call returns."""
MAY_CYCLE = _context.field(I1)
WENT_DEEP = _context.field(I1)
THREAD_STATE = _context.field(PTR)
"""Set while the GIL is released."""
NEXT_SIGNAL_CHECK = _context.field(I64)
EXCEPTION = _context.field(PTR)
ERROR_CLASS = _context.field(PTR)
ERROR_TEXT = _context.field(PTR)
HELD = _context.field(PTR, LIST_SIZE)
"""Python references that are dropped when the call ends."""
QUEUE = _context.field(PTR, LIST_SIZE)
"""Objects that have crossed the boundary and are still to be filled in."""
WRITTEN = _context.field(PTR, LIST_SIZE)
"""Arguments that may have to be written back."""
MEMO = _context.field(PTR)
MEMO_COUNT = _context.field(I64)
MEMO_MASK = _context.field(I64)
MAX_LOCKS, LOCK_SIZE = 8, 24
LOCKS = _context.field(PTR, MAX_LOCKS * LOCK_SIZE)
"""The random generators whose locks the call holds."""
LOCK_COUNT = _context.field(I64)
UNLOCK = _context.field(PTR)
"""While it holds any, the routine that releases them."""
FREE_LISTS = _context.field(PTR, 8 * (SMALL // 16 + 1))
PER_CALL_SIZE = _context.size

NEXT_CONTEXT = _context.field(PTR)
STACK_BOTTOM = _context.field(PTR)
STACK_TOP = _context.field(PTR)
THREAD_STACK = _context.field(PTR)
LARGE_BLOCKS = _context.field(PTR)
SPARE_BYTES = _context.field(I64)
SPARE_TAPE_SIZE = _context.field(I64)
SPARE_BLOCKS = _context.field(PTR, 8 * 256)
JUMP_BUFFER = _context.field(PTR, 512)
CONTEXT_SIZE = _context.size
