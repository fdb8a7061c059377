"""COVERX covariance libraries as text, with dense blocks."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ._groups import is_group_structure
from ._library import MAX_GROUPS, BlockKey, CovarianceLibrary, block_label, same_block
from ._lines import Lines, is_integer

# SCALE's lowest boundary, in eV, for files that list only each group's upper one.
_LOWEST_EDGE = 1e-5
_HEADING_WORDS = 5

# The last of a run of numbers with exponents stops short of its own, at the very end of the file.
_CUT_NUMBER = re.compile(rb"[ED][+-]\d+\s+[+-]?[\d.]*([ED][+-]?\d?)?(?<=\S)\Z", re.IGNORECASE)


def parse_text_coverx(path: Path, content: bytes) -> CovarianceLibrary:
    lines = Lines(path, content)
    lines.skip(1, "the title")
    groups, least_blocks = _read_sizes(lines)
    edges = _read_edges(lines, groups)

    blocks: dict[BlockKey, NDArray[np.float64]] = {}
    count = 0
    while not lines.at_end():
        count += 1
        key, block = _read_block(lines, groups, f"block {count}")
        if key in blocks and not same_block(block, blocks[key]):
            raise lines.error(f"{block_label(key)} is given twice, with different values.")
        blocks[key] = block
    if count < least_blocks:
        raise lines.error(
            f"the file ends after {count} blocks, of at least {least_blocks}. Was it cut short?"
        )
    if _CUT_NUMBER.search(content[-100:]):
        raise lines.error("the file ends inside a number. Was it cut short?")
    return CovarianceLibrary(edges, blocks, str(path))


def _read_sizes(lines: Lines) -> tuple[int, int]:
    """The number of groups, and the fewest blocks that a whole file holds."""
    what = "the sizes of a COVERX library, starting with its number of groups"
    words = lines.line(what).split()
    if not words or not all(map(is_integer, words)):
        raise lines.unexpected(what)
    groups, *others = map(int, words)
    if not 1 <= groups <= MAX_GROUPS:
        raise lines.error(f"the file claims {groups} groups; 1 to {MAX_GROUPS} are supported.")
    # Writers disagree on the other integers. Of four, the last two count blocks and reactions in
    # some order, and every reaction has a block.
    return groups, max(1, *others[1:]) if len(words) == 4 else 1


def _read_edges(lines: Lines, groups: int) -> NDArray[np.float64]:
    following = lines.words_ahead(groups + _HEADING_WORDS)[groups:]
    if following and all(map(is_integer, following)) and int(following[-1]) == 1:
        edges = np.append(lines.numbers(groups, "the energy boundaries"), _LOWEST_EDGE)
    else:
        edges = lines.numbers(groups + 1, "the energy boundaries")
    if not is_group_structure(edges[::-1]):
        raise lines.error("the energy boundaries must be positive and run from high to low.")
    return edges[::-1].copy()


def _read_block(lines: Lines, groups: int, what: str) -> tuple[BlockKey, NDArray[np.float64]]:
    words: list[bytes] = []
    while not words:
        words = lines.line(what).split()
    if len(words) != _HEADING_WORDS or not all(map(is_integer, words)):
        raise lines.unexpected(f"the five integers that start {what}")
    column_za, column_mt, row_za, row_mt, _ = map(int, words)
    values = lines.numbers(groups * groups, what)
    return (row_za, row_mt, column_za, column_mt), values[::-1].reshape(groups, groups).copy()
