"""Damage to any file gives a result or an InputError that names the file, and nothing else."""

import random

import numpy as np
import pytest

from berru import InputError
from berru.nuclear import read_covariances, read_sensitivities
from nuclear_files import BLOCKS, FISSION, SYSTEMS, binary_coverx, sdf, text_coverx

SDF = sdf({**SYSTEMS["bare"], (*FISSION, -1, 0): [0.1, 0.2, 0.3]})


def profiles(path):
    return read_sensitivities(path).profiles


def blocks(path):
    return read_covariances(path).blocks


every_format = pytest.mark.parametrize(
    ("read", "content"),
    [
        pytest.param(profiles, SDF, id="sdf"),
        pytest.param(blocks, binary_coverx(BLOCKS), id="big-endian"),
        pytest.param(blocks, binary_coverx(BLOCKS, order="<"), id="little-endian"),
        pytest.param(blocks, text_coverx(BLOCKS), id="text"),
    ],
)


def outcome(read, path, content):
    """The arrays that were read, or None after a refusal that says where."""
    path.write_bytes(content)
    try:
        return read(path)
    except InputError as error:
        message = str(error)
    assert message.startswith((f"{path}, line ", f"{path}, record "))
    return None


@every_format
def test_no_cut_changes_what_is_read(tmp_path, read, content):
    whole = outcome(read, tmp_path / "file", content)
    for length in range(len(content)):
        if (arrays := outcome(read, tmp_path / "file", content[:length])) is not None:
            np.testing.assert_equal(arrays, whole)
            assert length > len(content) - 14  # only the last number or newline may be lost


def corrupt(content, rng):
    start = rng.randrange(len(content))
    stop = start + rng.choice([0, 1, 1, 4, 4, 40])
    junk = [b"", b"\n", b" ", b"-", b"9" * 30, b"inf", b"\x7f\xff\xff\xff", b"\0\0\0\0"]
    patch = rng.choice([rng.randbytes(stop - start), rng.choice(junk)])
    return content[:start] + patch + content[stop:]


@every_format
@pytest.mark.filterwarnings("error")
def test_corruption_is_read_as_finite_numbers_or_refused(tmp_path, read, content):
    rng = random.Random(0)
    for _ in range(600):
        arrays = outcome(read, tmp_path / "file", corrupt(content, rng)) or {}
        assert all(np.isfinite(array).all() for array in arrays.values())
