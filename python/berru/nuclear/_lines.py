"""Reading text that Fortran programs wrote, with errors that name the line."""

import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .._errors import InputError

# Fortran may write D for E, and drops the letter before a three-digit exponent.
_FORTRAN_EXPONENT = re.compile(rb"[dD]|(?<=\d)(?=[+-]\d{3}$)")
_INTEGER = re.compile(rb"[+-]?\d{1,18}")


def is_integer(word: bytes) -> bool:
    return _INTEGER.fullmatch(word) is not None


class Lines:
    """A cursor over a file's lines. They stay bytes, so a title may be in any encoding.

    `what` arguments name the thing expected, for messages.
    """

    def __init__(self, path: Path, content: bytes) -> None:
        self._path = path
        self._lines = content.splitlines()
        self._read = 0

    def error(self, cause: str) -> InputError:
        """An error at the line read last."""
        return InputError(f"{self._path}, line {max(self._read, 1)}: {cause}")

    def unexpected(self, what: str) -> InputError:
        found = self._lines[self._read - 1].strip()[:80].decode("ascii", "replace")
        return self.error(f"expected {what}, found {found!r}.")

    def at_end(self) -> bool:
        """Whether only blank lines remain."""
        return not any(self._lines[i].strip() for i in range(self._read, len(self._lines)))

    def skip(self, count: int, what: str) -> None:
        if self._read + count > len(self._lines):
            self._read = len(self._lines)
            raise self.error(f"the file ends before the end of {what}. Was it cut short?")
        self._read += count

    def line(self, what: str) -> bytes:
        self.skip(1, what)
        return self._lines[self._read - 1]

    def words_ahead(self, count: int) -> list[bytes]:
        """Up to `count` of the next words, which stay unread."""
        return self._gather(count)[0][:count]

    def count(self, what: str) -> int:
        """The positive integer that starts the next line."""
        words = self.line(what).split()
        if not words or not is_integer(words[0]) or int(words[0]) < 1:
            raise self.unexpected(what)
        return int(words[0])

    def number(self, word: bytes, what: str) -> float:
        """A word of the line read last, as a finite number."""
        try:
            number = float(_FORTRAN_EXPONENT.sub(b"E", word))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.error(f"{word[:40].decode('ascii', 'replace')!r} in {what} is not a number.")
        return number

    def numbers(self, count: int, what: str) -> NDArray[np.float64]:
        """The next `count` numbers, which must end where a line ends."""
        words, end = self._gather(count)
        with suppress(ValueError):
            numbers = np.array(words, dtype=np.float64)
            if len(numbers) == count and np.isfinite(numbers).all():
                self._read = end
                return numbers

        # Word by word is slower, but reads Fortran's spellings and finds the line of a fault.
        found: list[float] = []
        while len(found) < count:
            found += [self.number(word, what) for word in self.line(what).split()]
        if len(found) > count:
            raise self.error(f"{what} should end after {count} numbers, but this line runs on.")
        return np.array(found)

    def _gather(self, count: int) -> tuple[list[bytes], int]:
        """The words of as many lines as hold `count` of them, and the index of the line after."""
        words: list[bytes] = []
        lines, end = self._lines, self._read
        while len(words) < count and end < len(lines):
            words += lines[end].split()
            end += 1
        return words, end
