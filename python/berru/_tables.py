"""Users' tables, as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ._errors import InputError
from ._files import read_text

_DELIMITERS = ",;\t"
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
# 1,234 and 1.234 are each a thousand in one country and one in another.
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Table:
    """Cells by column name, none of them empty. `rows` are numbered as a spreadsheet shows them."""

    path: Path
    delimiter: str
    rows: list[int]
    columns: dict[str, list[str]]

    def error(self, index: int, column: str, cause: str) -> InputError:
        return InputError(f"{self.path}, row {self.rows[index]}, column {column!r}: {cause}")

    def names(self, column: str) -> list[str]:
        """A column in which no cell may repeat."""
        first_rows: dict[str, int] = {}
        for index, name in enumerate(self.columns[column]):
            if name in first_rows:
                raise self.error(index, column, f"{name!r} is already in row {first_rows[name]}.")
            first_rows[name] = self.rows[index]
        return list(first_rows)

    def numbers(self, column: str) -> list[float]:
        """A column of finite numbers, with decimal points or decimal commas."""
        decimal_mark = self._decimal_mark()
        numbers = []
        for index, cell in enumerate(self.columns[column]):
            number = float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan
            if not math.isfinite(number):
                raise self.error(index, column, f"{cell!r} is not a plain, finite number.")
            if _MAYBE_THOUSANDS.fullmatch(cell) and cell[-4] != decimal_mark:
                raise self.error(
                    index,
                    column,
                    f"{cell!r} is ambiguous: {cell[-4]!r} may mark decimals or thousands. "
                    f"Write {cell}0 or {cell[:-4]}{cell[-3:]}.",
                )
            numbers.append(number)
        return numbers

    def _decimal_mark(self) -> str | None:
        """The mark that the table's unambiguous numbers use, if they agree on one."""
        marks = {
            mark
            for cells in self.columns.values()
            for cell in cells
            if _NUMBER.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell)
            for mark in ".,"
            if mark in cell
        }
        if not marks and self.delimiter == ",":
            return "."
        return marks.pop() if len(marks) == 1 else None


def read_table(path: Path, columns: Sequence[str]) -> Table:
    """Read the named (lower-case) columns, under the first row that names them all.

    Other columns, empty rows and titles above the header are passed over. Any other row is either
    read or refused.
    """
    text = read_text(path)
    delimiter, header_row, header = _find_header(path, text, columns)
    positions = {column: header.index(column) for column in columns}
    table = Table(path, delimiter, [], {column: [] for column in columns})
    for row, cells in _rows(path, text, delimiter):
        if _swallowed_a_row(cells, delimiter, len(columns)):
            raise InputError(f"{path}, row {row}: a quote is left open and hides the rows below.")
        if row < header_row and _looks_like_data(cells, len(columns)):
            raise InputError(f"{path}, row {row}: data above the header in row {header_row}.")
        if row <= header_row:
            continue
        if len(cells) > len(header):
            raise InputError(
                f"{path}, row {row}, column {len(cells)}: {cells[-1]!r} has no heading. "
                f"A cell that contains {delimiter!r} needs quotes."
            )
        table.rows.append(row)
        for column, position in positions.items():
            if position >= len(cells) or not cells[position]:
                raise table.error(-1, column, "the cell is empty.")
            table.columns[column].append(cells[position])
    if not table.rows:
        raise InputError(f"{path} has no rows below its header in row {header_row}.")
    return table


def _find_header(path: Path, text: str, columns: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, row number and lower-case cells of the header."""
    nearest, absent = "", list(columns)
    for delimiter in _DELIMITERS:
        for row, cells in _rows(path, text, delimiter):
            header = [cell.casefold() for cell in cells]
            lacking = [column for column in columns if column not in header]
            if not lacking:
                if repeated := [column for column in columns if header.count(column) > 1]:
                    raise InputError(f"{path}, row {row}: two columns are named {repeated[0]!r}.")
                return delimiter, row, header
            if len(lacking) < len(absent):
                nearest, absent = f" Row {row} lacks {', '.join(map(repr, lacking))}.", lacking
    raise InputError(
        f"{path} needs a header with the columns {', '.join(columns)}, "
        f"separated by commas, semicolons or tabs.{nearest}"
    )


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with its number, up to its last filled cell."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row, raw_cells in enumerate(reader, start=1):
            cells = [cell.strip() for cell in raw_cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield row, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from None


def _swallowed_a_row(cells: list[str], delimiter: str, width: int) -> bool:
    later_lines = (line for cell in cells for line in cell.splitlines()[1:])
    return any(line.count(delimiter) >= width - 1 for line in later_lines)


def _looks_like_data(cells: list[str], width: int) -> bool:
    return len(cells) >= width and any(_NUMBER.fullmatch(cell) for cell in cells)
