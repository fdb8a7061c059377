"""The case file: which files a study reads, and its settings."""

import difflib
import glob
import math
import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from ._errors import InputError
from ._estimate import Estimate
from ._files import read_text
from ._filtering import METHODS, Method
from ._inputs import require_choice
from ._tables import read_table

_T = TypeVar("_T")

_CASE_KEYS = (
    "title",
    "covariances",
    "experiments",
    "missing_covariance",
    "monte_carlo_error",
    "target_chi2",
    "filter",
    "application",
)
_APPLICATION_KEYS = ("name", "file")
_EXPERIMENT_COLUMNS = ("name", "file", "measured", "std")


@dataclass(frozen=True)
class Case:
    """A checked case. `sensitivities` gives a file for each experiment, then each application."""

    title: str
    covariances: list[Path]
    sensitivities: dict[str, Path]
    measured: Estimate
    missing_covariance: float | None
    monte_carlo_error: bool
    target_chi2: float | None
    filter: Method


class _Section:
    """A TOML table with known keys. `where` locates it in messages."""

    def __init__(self, values: dict[str, Any], keys: Sequence[str], where: str) -> None:
        self._values = values
        self._where = where
        for key in values:
            if key not in keys:
                raise self.error(f"unknown key {key!r}. {_advice(key, keys)}")

    def error(self, cause: str) -> InputError:
        return InputError(f"{self._where}: {cause}")

    def get(self, key: str, kind: type[_T], expected: str, default: _T | None = None) -> _T:
        """The key's value; the key is required if it has no default."""
        value = self._values.get(key, default)
        if value is None:
            raise self.error(f"{key} is missing; it should be {expected}.")
        if not isinstance(value, kind):
            raise self._wrong(key, expected)
        return value

    def items(self, key: str, kind: type[_T], expected: str) -> list[_T]:
        """The key's list, where a single value counts as a list of one."""
        value = self._values.get(key, [])
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, kind) for item in items):
            raise self._wrong(key, expected)
        return items

    def number(self, key: str) -> float | None:
        value = self._values.get(key)
        if value is not None and (type(value) not in (int, float) or not 0 <= value < math.inf):
            raise self._wrong(key, "a finite number, at least 0 and without quotes")
        return None if value is None else float(value)

    def files(self, key: str, pattern: str, folder: Path) -> list[Path]:
        """The files that a path or glob names, relative to `folder`."""
        # Escaped first, for a file whose own name has brackets in it.
        for candidate in (glob.escape(pattern), pattern):
            if matches := glob.glob(candidate, root_dir=folder):
                return [folder / match for match in sorted(matches)]
        raise self.error(f"{key} names {folder / pattern}, but there is no such file.")

    def file(self, key: str, folder: Path) -> Path:
        pattern = self.get(key, str, "a file name in quotes")
        path, *others = self.files(key, pattern, folder)
        if others:
            raise self.error(f"{key} should name one file; {pattern!r} matches {len(others) + 1}.")
        return path

    def _wrong(self, key: str, expected: str) -> InputError:
        return self.error(f"{key} is {self._values[key]!r}; it should be {expected}.")


def read_case(path: Path) -> Case:
    """Read a case file and its table of experiments. The nuclear files are found but not opened."""
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    case = _Section(values, _CASE_KEYS, str(path))

    target_chi2 = case.number("target_chi2")
    if "filter" in values and target_chi2 is None:
        raise case.error("filter has no effect without target_chi2. Set both or neither.")
    method = case.get("filter", str, "a filter's name in quotes", default="delta_chi")
    require_choice(method, METHODS, f"{path}: filter")
    patterns = case.items("covariances", str, "a list of file names in quotes")
    if not patterns:
        raise case.error("covariances is missing or empty; it should list COVERX files.")
    libraries = [file for name in patterns for file in case.files("covariances", name, path.parent)]

    files, measured = _read_experiments(case.file("experiments", path.parent))
    for number, table in enumerate(case.items("application", dict, "[[application]] tables"), 1):
        application = _Section(table, _APPLICATION_KEYS, f"{path}, application {number}")
        name = application.get("name", str, "a name in quotes").strip()
        if not name or name in files:
            raise application.error(f"the name {name!r} is empty or already taken.")
        files[name] = application.file("file", path.parent)

    return Case(
        title=case.get("title", str, "text in quotes", default=path.stem),
        covariances=list(dict.fromkeys(libraries)),
        sensitivities=files,
        measured=measured,
        missing_covariance=case.number("missing_covariance"),
        monte_carlo_error=case.get("monte_carlo_error", bool, "true or false", default=True),
        target_chi2=target_chi2,
        filter=cast(Method, method),
    )


def _read_experiments(path: Path) -> tuple[dict[str, Path], Estimate]:
    table = read_table(path, _EXPERIMENT_COLUMNS)
    names, values, stds = table.names("name"), table.numbers("measured"), table.numbers("std")
    files = [path.parent / name for name in table.columns["file"]]
    for index, (file, std) in enumerate(zip(files, stds, strict=True)):
        if std < 0:
            raise table.error(index, "std", f"the standard deviation {std:g} is negative.")
        if not os.path.isfile(file):
            raise table.error(index, "file", f"there is no file {file}.")
    return dict(zip(names, files, strict=True)), Estimate(values, std=stds, names=names)


def _advice(key: str, keys: Sequence[str]) -> str:
    if key in _CASE_KEYS:
        return "If it is meant for the whole case, move it above the first [[application]]."
    if close := difflib.get_close_matches(key.lower(), keys, n=1, cutoff=0.7):
        return f"Did you mean {close[0]!r}?"
    return f"The keys are {', '.join(keys)}."
