"""Telling nuclear file formats apart by their content."""

import os
import re
from pathlib import Path

from .._errors import InputError
from .._files import read_bytes
from ._coverx_binary import is_binary_coverx, parse_binary_coverx
from ._coverx_text import parse_text_coverx
from ._library import CovarianceLibrary
from ._profiles import SensitivityProfiles
from ._sdf import parse_sdf

_OPENING_BYTES = 2000
_UNSUPPORTED = {
    "an HDF5 file": re.compile(rb"\A\x89HDF"),
    "Serpent output": re.compile(rb"^(SENS_N_MAT\s*=|if \(exist\()", re.MULTILINE),
    "an ENDF or NJOY ERRORR tape": re.compile(rb"\A.*\n.{66}[ \d]{4} 1451"),
}


def read_sensitivities(
    path: str | os.PathLike[str], response: str | None = None
) -> SensitivityProfiles:
    """Read a SCALE sensitivity data file (.sdf) in the TSUNAMI/B layout.

    Each reaction's profile is the file's total for the system, or the sum of its parts where the
    file has no total. `response` chooses among a file's responses; an .sdf has only one.

    Raises:
        InputError: the file is missing, cut, damaged or in another format.
    """
    path = Path(path)
    content = read_bytes(path)
    _refuse_unsupported(path, content, "Sensitivities are read from SCALE's text .sdf files.")
    if response is not None:
        raise InputError(f"{path} holds one unnamed response; leave out response={response!r}.")
    return parse_sdf(path, content)


def read_covariances(path: str | os.PathLike[str]) -> CovarianceLibrary:
    """Read a COVERX library of relative covariances, binary in either byte order or text.

    Raises:
        InputError: the file is missing, cut, damaged or in another format.
    """
    path = Path(path)
    content = read_bytes(path)
    if is_binary_coverx(content):
        return parse_binary_coverx(path, content)
    _refuse_unsupported(path, content, "Covariances are read from COVERX files, binary or text.")
    return parse_text_coverx(path, content)


def _refuse_unsupported(path: Path, content: bytes, advice: str) -> None:
    for description, signature in _UNSUPPORTED.items():
        if signature.search(content[:_OPENING_BYTES]):
            raise InputError(f"{path} is {description}, which is not supported. {advice}")
