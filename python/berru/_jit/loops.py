"""Passes over the elements of arrays.

A table has a row for each segment: its first element, its end, its class, then the offsets of the
class's loads. The code walks the rows that meet its range, and runs the loop of each one's class.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import Indices
from .instructions import INDEX_VECTOR, MASK, VECTOR
from .memory import Place
from .segments import Class, Segments, Term
from .writer import INVARIANT, Value, Writer

_FIXED_COLUMNS = 3
# A second table gives the row in which each block of 2 ** _BLOCK_BITS elements starts.
_BLOCK_BITS = 6
_EVERY_LANE = "splat (i1 true)"


class _Stream(NamedTuple):
    """Element i is at `start`, advanced by `stride * i` or, if there is a `table`, by its entry."""

    place: Place
    start: str
    stride: int
    table: str | None = None


class LoopWriter:
    def __init__(self, writer: Writer, segments: Segments) -> None:
        self._writer, self._segments = writer, segments
        self._columns: dict[bytes, Indices] = {}

    def write(self) -> None:
        writer, bounds = self._writer, self._segments.bounds
        classes = self._segments.classes()
        labels = [writer.name() for _ in classes]

        # The loops come first, since they decide what the table holds.
        columns = []
        for label, group in zip(labels, classes, strict=True):
            writer.block(label)
            self._columns = {}
            self._write_class(label, group)
            columns.append(list(self._columns.values()))
        loops, writer.lines = writer.lines, []

        width = _FIXED_COLUMNS + max(map(len, columns))
        rows = np.zeros((len(bounds), width), np.int64)
        rows[:, 0], rows[:-1, 1] = bounds, bounds[1:]
        for number, (group, offsets) in enumerate(zip(classes, columns, strict=True)):
            rows[group.segments, 2] = number
            for column, values in enumerate(offsets, _FIXED_COLUMNS):
                rows[group.segments, column] = values
        self._write_walk(rows, labels)
        writer.lines += loops
        writer.block("%done")

    def _write_walk(self, rows: Indices, labels: list[str]) -> None:
        writer, width = self._writer, rows.shape[1]
        blocks = np.arange(0, self._segments.size + 1, 1 << _BLOCK_BITS)
        starts = (np.searchsorted(rows[:, 0], blocks, "right") - 1) * width
        table, index = (writer.pointer(writer.memory.indices(a)) for a in (rows, starts))
        cases = " ".join(f"i64 {k}, label {label}" for k, label in enumerate(labels) if k)
        writer.lines += f"""\
            %block = lshr i64 %begin, {_BLOCK_BITS}
            %start.at = getelementptr i64, ptr {index}, i64 %block
            %start = load i64, ptr %start.at
            %row.first = getelementptr i64, ptr {table}, i64 %start
            br label %head
            head:
            %row = phi ptr [%row.first, %entry], [%row.next, %next]
            %first = load i64, ptr %row
            %stop.at = getelementptr i64, ptr %row, i64 1
            %stop = load i64, ptr %stop.at
            %low = call i64 @llvm.smax.i64(i64 %first, i64 %begin)
            %high = call i64 @llvm.smin.i64(i64 %stop, i64 %end)
            %meets = icmp slt i64 %low, %high
            br i1 %meets, label %choose, label %next
            next:
            %row.next = getelementptr i64, ptr %row, i64 {width}
            %more = icmp slt i64 %stop, %end
            br i1 %more, label %head, label %done
            choose:
            %class.at = getelementptr i64, ptr %row, i64 2
            %class = load i64, ptr %class.at
            switch i64 %class, label {labels[0]} [{cases}]""".splitlines()

    def _write_class(self, label: str, group: Class) -> None:
        writer, bounds = self._writer, self._segments.bounds
        firsts = bounds[group.segments]
        longest = (bounds[group.segments + 1] - firsts).max()
        step = 8 if writer.memory.lanes == 1 and longest > 1 else 1
        writer.type = VECTOR if step * writer.memory.lanes > 1 else "double"
        loads = {term: self._prepare(term, firsts) for term in group.terms if term.loaded}

        rest = "%low"
        if longest >= step:
            rest = self._write_loop(label, group, loads, step)
        if step > 1:
            tail = writer.name()
            left = writer.emit(f"sub i64 %high, {rest}")
            some = writer.emit(f"icmp sgt i64 {left}, 0")
            writer.lines.append(f"br i1 {some}, label {tail}, label %next")
            writer.block(tail)
            mask = writer.emit(f"icmp slt {INDEX_VECTOR} {_ramp(1)}, {writer.splat(left, 'i64')}")
            self._write_body(group, loads, rest, mask)
        writer.lines.append("br label %next")

    def _write_loop(
        self, label: str, group: Class, loads: dict[Term, str | _Stream], step: int
    ) -> str:
        """Whole steps from the start of the range. Returns the element at which they end."""
        writer = self._writer
        body, after, following = writer.name(), writer.name(), writer.name()
        whole = writer.emit(f"and i64 {writer.emit('sub i64 %high, %low')}, {-step}")
        limit = writer.emit(f"add i64 %low, {whole}")
        some = writer.emit(f"icmp ne i64 {whole}, 0")
        writer.lines.append(f"br i1 {some}, label {body}, label {after}")
        writer.block(body)
        i = writer.emit(f"phi i64 [%low, {label}], [{following}, {body}]")
        self._write_body(group, loads, i, None)
        writer.lines.append(f"{following} = add i64 {i}, {step}")
        more = writer.emit(f"icmp slt i64 {following}, {limit}")
        writer.lines.append(f"br i1 {more}, label {body}, label {after}")
        writer.block(after)
        return limit

    def _prepare(self, term: Term, firsts: Indices) -> str | _Stream:
        """Before the loop: a load's value if that is the same throughout, or else its stream."""
        writer, reach = self._writer, term.reach
        if term.node.size == 1:
            return writer.load_element(term.node, 0)
        place = writer.memory[term.node]
        base, offsets = writer.pointer(place), reach.offsets(firsts)
        if reach.indexed:
            table = writer.pointer(writer.memory.indices(reach.positions))
            return _Stream(place, base, 1, writer.advanced(table, self._column(offsets)))
        start = writer.advanced(base, self._column(offsets * writer.width(place)))
        return _Stream(place, start, reach.stride) if reach.stride else writer.load(start, place)

    def _column(self, offsets: Indices) -> str | int:
        """The current row's entry, of a column that has these in the class's rows."""
        if not offsets.any():
            return 0
        self._columns.setdefault(key := offsets.tobytes(), offsets)
        entry = self._writer.advanced("%row", _FIXED_COLUMNS + list(self._columns).index(key))
        return self._writer.pure(f"load i64, ptr {entry}{INVARIANT}")

    def _write_body(
        self, group: Class, loads: dict[Term, str | _Stream], i: str, mask: str | None
    ) -> None:
        writer = self._writer
        values: dict[Term, Value] = {}
        for term, args in group.terms.items():
            if term.loaded:
                load = loads[term]
                values[term] = load if isinstance(load, str) else self._read(load, i, mask)
            elif term.node.op == "gather":
                values[term] = writer.total([values[arg] for arg in args])
            else:
                values[term] = writer.apply(term.node, [values[arg] for arg in args])
        for root in self._segments.roots:
            place = writer.memory[root.node]
            pointer = self._element(writer.pointer(place), i, writer.width(place))
            if mask:
                operands = f"{VECTOR} {values[root]}, ptr {pointer}, i32 8, {MASK} {mask}"
                writer.lines.append(f"call void @llvm.masked.store.v8f64.p0({operands})")
            else:
                writer.store(values[root], pointer)

    def _element(self, start: str, i: str, spacing: int) -> str:
        offset = i if spacing == 1 else self._writer.pure(f"mul i64 {i}, {spacing}")
        return self._writer.advanced(start, offset)

    def _read(self, stream: _Stream, i: str, mask: str | None) -> str:
        writer, (place, start, stride, table) = self._writer, stream
        if writer.type == "double" or writer.memory.lanes > 1:
            if table:
                i = writer.pure(f"load i64, ptr {writer.advanced(table, i)}{INVARIANT}")
            return writer.load(self._element(start, i, stride * writer.width(place)), place)

        if table:
            positions = self._adjacent("i64", writer.advanced(table, i), mask)
        elif stride == 1:
            return self._adjacent("double", writer.advanced(start, i), mask)
        else:
            start, positions = self._element(start, i, stride), _ramp(stride)
        pointers = writer.pure(f"getelementptr double, ptr {start}, {INDEX_VECTOR} {positions}")
        rest = f"i32 8, {MASK} {mask or _EVERY_LANE}, {VECTOR} zeroinitializer"
        gather = f"@llvm.masked.gather.v8f64.v8p0(<8 x ptr> {pointers}, {rest})"
        return writer.pure(f"call {VECTOR} {gather}")

    def _adjacent(self, element: str, pointer: str, mask: str | None) -> str:
        kind, suffix = f"<8 x {element}>", "v8f64" if element == "double" else "v8i64"
        if not mask:
            return self._writer.pure(f"load {kind}, ptr {pointer}, align 8")
        operands = f"ptr {pointer}, i32 8, {MASK} {mask}, {kind} zeroinitializer"
        return self._writer.pure(f"call {kind} @llvm.masked.load.{suffix}.p0({operands})")


def _ramp(stride: int) -> str:
    return f"<{', '.join(f'i64 {k * stride}' for k in range(8))}>"
