"""Runs of `retain` and `release`, written with as little counting as will do.

Taking a record apart is the *drop specialisation* of Reinking, Xie, de Moura and Leijen, "Perceus"
(2021): if the record was the last owner of a field that is retained, the reference just moves.
So is *reuse*: a record that dies leaves its block to the next one of its size that is made.
"""

from contextlib import nullcontext

from letrec.ir.control import CALL
from letrec.ir.nodes import Apply
from letrec.ir.types import Record
from letrec.native.assembly import PTR, Code, Field, Region, Value, Variable
from letrec.native.layout import Shape, Words
from letrec.native.lowering.unit import Unit
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.primitives.heap import NEW_RECORD
from letrec.transforms.ownership import RETAIN


class Counts:
    """The counts of one function that are yet to be written."""

    def __init__(self, f: Code, unit: Unit) -> None:
        self.f, self.unit = f, unit
        self._retained: Words = []
        self._released: Words = []
        self._sources: dict[str, tuple[str, int]] = {}
        """For a word read from a field that never changes, the record and the offset."""
        self._shapes: dict[str, Shape] = {}

    def add(self, node: Apply, words: Words) -> None:
        pending = self._retained if node.op is RETAIN else self._released
        pending += self.unit.layouts.references(node.args[0].type, words)
        if isinstance(node.args[0].type, Record):
            self._note_shape(words[0], node.args[0].type)

    def _note_shape(self, record: Value, type_: Record) -> Shape | None:
        shape = self.unit.layouts.shape(type_)
        if not shape.is_tracked and shape.size <= s.SMALL:
            self._shapes[record.text] = shape
        return self._shapes.get(record.text)

    def note_read(self, node: Apply, record: Value, words: Words) -> None:
        type_, name = node.args[0].type, node.attr
        assert isinstance(type_, Record)
        if (type_, name) in self.unit.overwritten or not (shape := self._note_shape(record, type_)):
            return
        for word, place in zip(words, shape.places[name], strict=True):
            self._sources[word.text] = record.text, place.offset

    def settle(self, following: Apply) -> None:
        """Write them ahead of a node, but for those that cancel, as for a view and its base."""
        if not (self._retained or self._released):
            return
        released = []
        for word in self._released:
            twin = next((other for other in self._retained if other.text == word.text), None)
            if twin is None:
                released.append(word)
            else:
                self._retained.remove(twin)
        heirs = [self._take_fields(word) for word in released]
        for word in self._retained:
            heap.retain(self.f, word)
        for word, fields in zip(released, heirs, strict=True):
            shape = self._shapes.get(word.text)
            successor = self._successor(shape, following) if shape else None
            if successor:
                block = self.f.variable(PTR)
                # With no field read, it may be a `NULL` shadow.
                with nullcontext() if fields else self.f.when(word.ne(0)):
                    self._take_apart(word, fields, block)
                self.unit.reused[successor] = block.value
            elif fields:
                self._take_apart(word, fields, None)
            else:
                heap.release(self.f, word)
        self._retained, self._released = [], []

    def _take_fields(self, record: Value) -> dict[int, Value]:
        """Remove from the pending retains one for each field of the record, and give them."""
        found: dict[int, Value] = {}
        for word in list(self._retained):
            source, offset = self._sources.get(word.text, (None, 0))
            if source == record.text and offset not in found:
                found[offset] = word
                self._retained.remove(word)
        return found

    def _take_apart(self, record: Value, kept: dict[int, Value], heir: Variable | None) -> None:
        f, shape = self.f, self._shapes[record.text]
        with f.either((count := record[s.COUNT]).eq(last := heap.one(f))) as otherwise:
            for offset in range(s.PAYLOAD, s.PAYLOAD + 8 * shape.references, 8):
                if offset not in kept:
                    heap.release(f, record[Field(offset, PTR, Region.FIELD)])
            if heir:
                heir.value = record
            else:
                heap.free_emptied(f, record, shape.size)
            otherwise()
            with heap.if_counted(count, last):
                record[s.COUNT] = count - 1
            for word in kept.values():
                heap.retain(f, word)

    def _successor(self, shape: Shape, node: Apply | None) -> Apply | None:
        """A new record with the same header that is sure to be made, unless the call fails."""
        while node and not node.regions and node.op is not CALL:
            if node.op is NEW_RECORD and node not in self.unit.reused:
                assert isinstance(node.type, Record)
                other = self.unit.layouts.shape(node.type)
                if (other.header, other.size) == (shape.header, shape.size):
                    return node
            node = node.next
        return None
