import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from berru import InputError
from berru.nuclear import read_sensitivities
from nuclear_files import EDGES, FISSION, GAMMA, sdf

PROFILES = {FISSION: [0.1, 0.2, 0.4], GAMMA: [-0.01, -0.02, -0.04]}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "system.sdf").write_bytes(content)
        return read_sensitivities(tmp_path / "system.sdf", **options)

    return read


@pytest.mark.parametrize(
    "respell",
    [
        lambda content: content,
        lambda content: content.replace(b"\n", b"\r\n"),
        lambda content: content.replace(b"E", b"e"),
        lambda content: content.replace(b"E", b"D"),
        lambda content: content.replace(b"E-01", b"-001"),
        lambda content: content.replace(b"synthetic", b"sph\xe8re"),
        lambda content: content.replace(b"\n      0      0\n", b"\n      0      0whole\n"),
        lambda content: content.rstrip(),
        lambda content: content + b"\n file verification information\n",
    ],
)
def test_reads_values_in_ascending_energy(read, respell):
    file = read(respell(sdf(PROFILES)))
    assert (file.value, file.std) == (1.004, 2e-4)
    assert file.edges.tolist() == EDGES.tolist()
    assert {key: profile.tolist() for key, profile in file.profiles.items()} == PROFILES


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ({(0, 0): 7, (-1, 0): 1, (-2, 0): 2}, 7),
        ({(-1, 0): 1, (0, 0): 7, (-2, 0): 2}, 7),
        ({(-1, 0): 1, (-2, 0): 2}, 3),
        ({(1, 1): 1, (1, 2): 4}, 5),
        ({(1, 1): 1, (1, 2): 2, (-1, 0): 3}, 3),
    ],
)
def test_counts_the_system_once(read, places, expected):
    file = read(sdf({(*FISSION, *place): [value] * 3 for place, value in places.items()}))
    assert file.profiles[FISSION].tolist() == [expected] * 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"         3 number", b"1000000000 number", "line 2: .* cannot hold 1000000000 groups"),
        (b"         2   number", b"1000000000   number", "line 3: .* cannot hold"),
        (b"         2   number", b"         3   number", "line 18: the file ends .* profile 3"),
        (b"+/-   0.000200", b"", "line 4: .*TSUNAMI/A"),
        (b"0.000200", b"-0.00020", "line 4: .* negative"),
        (b"2.000000E+07  1.000000E+03", b"2.000000E+01  1.000000E+01", "line 6: .*MeV"),
        (b"1.000000E+03", b"1.000000E+08", "line 6: .*high to low"),
        (b" 102\n", b"  -2\n", "line 13: .*MCNP"),
        (b"nuclide ", b"92235.80c", "line 7: .*MCNP"),
        (b" 102\n", b"  18\n", "line 14: U-235 fission is given twice"),
        (b"4.000000E-01", b"NaN", "line 11: 'NaN' in profile 1 of 2 is not a number"),
        (b"4.000000E-01", b"4.000000E+01", "line 11: .* add up to 40.3, but .* 0.7"),
    ],
)
def test_refusal_names_file_line_and_cause(read, old, new, message):
    with pytest.raises(InputError, match=rf"system\.sdf, {message}"):
        read(sdf(PROFILES).replace(old, new))


def test_refuses_a_choice_of_response(read):
    with pytest.raises(InputError, match="one unnamed response"):
        read(sdf(PROFILES), response="beta")


def test_refuses_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.sdf cannot be read"):
        read_sensitivities(tmp_path / "absent.sdf")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("scale/HEU-MET-FAST-003-001.sdf.h5", "HDF5"),
        ("serpent/hmf001.ser_sens0.m", "Serpent"),
        ("serpent/hmf001.ser_res.m", "Serpent"),
        ("serpent-tools/bwr_sens0.m", "Serpent"),
    ],
)
def test_names_other_formats(shared, name, message):
    with pytest.raises(InputError, match=f"{message}.*not supported"):
        read_sensitivities(shared / "data/nuclear" / name)


def test_nubar_sensitivities_of_real_files_add_up_to_one(shared):
    paths = [*shared.glob("data/nuclear/scale/*.sdf"), shared / "data/nuclear/sauna/jezebel.sdf"]
    assert len(paths) == 14
    for path in paths:
        profiles = read_sensitivities(path).profiles
        total = sum(profile.sum() for (_, mt), profile in profiles.items() if mt == 452)
        assert total == pytest.approx(1, abs=1e-5), path


def test_stops_at_the_stated_number_of_profiles(shared):
    one, two = (
        read_sensitivities(shared / f"data/nuclear/calins/sensi_proper_{i}.sdf") for i in (1, 2)
    )
    assert list(one.profiles) == [(10000, 2), (10000, 4), (20000, 2)]
    assert two.profiles[20000, 2].tolist() == [4e-4, 4e-4]


def test_profiles_reproduce_the_similarity_that_scale_computed(shared):
    folder = shared / "data/nuclear/scale"
    files = [read_sensitivities(folder / f"HEU-MET-FAST-003-00{i}.sdf") for i in range(1, 13)]
    reactions = sorted({key for file in files for key in file.profiles if key[1] not in (1, 101)})
    vectors = np.array(
        [np.hstack([file.profiles.get(key, np.zeros(252)) for key in reactions]) for file in files]
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = json.loads((folder / "tsunami_ip_outputs.json").read_text())["E"]
    assert_allclose(vectors @ vectors.T, expected, rtol=0, atol=5.1e-5)  # printed to four decimals
