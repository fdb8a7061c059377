"""Writers of small synthetic nuclear files. Arguments ascend in energy; the files descend."""

import struct

import numpy as np

EDGES = np.array([1e-5, 1.0, 1e3, 2e7])
FISSION, GAMMA, ELASTIC = (92235, 18), (92235, 102), (26056, 2)


def _rows(values):
    words = [f"{value:14.6E}" for value in values]
    return ["".join(words[i : i + 5]) for i in range(0, len(words), 5)]


def sdf(profiles, *, edges=EDGES, value=1.004, std=2e-4):
    """`profiles` maps (za, mt), or (za, mt, unit, region) for a part, to its sensitivities."""
    lines = [
        "synthetic",
        f"{len(edges) - 1:10d} number of neutron groups",
        f"{len(profiles):10d}   number of sensitivity profiles  0 are region integrated",
        f"  {value:.6f} +/-   {std:.6f}  k-eff from the forward case",
        "energy boundaries:",
        *_rows(edges[::-1]),
    ]
    for key, values in profiles.items():
        za, mt, unit, region = (*key, 0, 0)[:4]
        lines += [
            f"nuclide      some reaction {za:12d}{mt:12d}",
            f"{unit:7d}{region:7d}",
            "  0.000000E+00  0.000000E+00      0      0",
            *_rows([sum(values), 0, np.abs(values).sum(), 0, 0]),
            *_rows(values[::-1]),
            *_rows(np.full(len(values), 1e-6)),
        ]
    return ("\n".join(lines) + "\n").encode()


def text_coverx(blocks, *, edges=EDGES, lowest_edge=True):
    """`blocks` maps (row za, row mt, column za, column mt) to a matrix."""
    reactions = {key[:2] for key in blocks}
    lines = [
        "synthetic",
        f"{len(edges) - 1:12d}{2:12d}{len(blocks):12d}{len(reactions):12d}",
        *_rows((edges if lowest_edge else edges[1:])[::-1]),
    ]
    for key, block in blocks.items():
        lines.append("".join(f"{number:12d}" for number in (*key[2:], *key[:2], 1)))
        lines += _rows(np.ravel(block)[::-1])
    return ("\n".join(lines) + "\n").encode()


def binary_coverx(blocks, *, edges=EDGES, order=">", sizes=()):
    """Rows are stored as bands, in two pieces. `sizes` overrides integers of the second record."""
    groups = len(edges) - 1
    reactions = sorted({key[:2] for key in blocks})

    def integers(values):
        return np.array(values, f"{order}i4").tobytes()

    def reals(values):
        return np.array(values, f"{order}f4").tobytes()

    header = {"groups": groups, "neutron": groups, "gamma": 0, "ntype": 2}
    header |= {"reactions": len(reactions), "blocks": len(blocks), "words": 2, **dict(sizes)}
    records = [
        b"synthetic".ljust(18) + integers([1]),
        integers(list(header.values())),
        b"description ",
        reals(edges[::-1]),
        integers([(*reaction, 1) for reaction in reactions]),
        *[reals(np.ones(2 * groups)) for _ in reactions],
    ]
    for key, block in blocks.items():
        layout, bands = [], []
        for index, row in enumerate(np.asarray(block)[::-1, ::-1]):
            filled = np.flatnonzero(row)
            start, stop = (filled[0], filled[-1] + 1) if len(filled) else (index, index)
            layout += [stop - start, index - start + 1]
            bands.append(row[start:stop])
        records += [
            integers([*key[2:], *key[:2], 2]),
            integers([*layout, 1, groups - 1]),
            reals(bands[0]),
            reals(np.concatenate(bands[1:])),
        ]
    markers = [struct.pack(f"{order}i", len(record)) for record in records]
    return b"".join(m + record + m for m, record in zip(markers, records, strict=True))


# The cross block is not symmetric, so a transposed reading shows.
BLOCKS = {
    (*FISSION, *FISSION): 1e-4 * np.array([[4.0, 1.0, 0.0], [1.0, 3.0, 0.5], [0.0, 0.5, 2.0]]),
    (*GAMMA, *GAMMA): 1e-4 * np.diag([9.0, 16.0, 25.0]),
    (*FISSION, *GAMMA): 1e-4 * np.array([[1.0, -2.0, 0.0], [0.0, 0.0, 0.0], [0.5, 0.0, 0.5]]),
}
SYSTEMS = {
    "bare": {FISSION: [0.1, 0.2, 0.3], GAMMA: [-0.01, -0.02, -0.03]},
    "wet": {FISSION: [0.4, 0.1, 0.05], GAMMA: [-0.1, -0.03, -0.01]},
    "cask": {FISSION: [0.2, 0.2, 0.1], GAMMA: [-0.05, -0.02, -0.02]},
}
CASE = """title = "A synthetic case"
covariances = ["*.coverx"]
experiments = "experiments.csv"
{settings}
[[application]]
name = "cask"
file = "cask.sdf"
"""
EXPERIMENTS = "name,file,measured,std\nbare,bare.sdf,1.0000,0.0020\nwet,wet.sdf,0.9990,0.0030\n"


def write_case(folder, settings=""):
    for name, profiles in SYSTEMS.items():
        (folder / f"{name}.sdf").write_bytes(sdf(profiles))
    (folder / "library.coverx").write_bytes(binary_coverx(BLOCKS))
    (folder / "experiments.csv").write_text(EXPERIMENTS)
    (folder / "case.toml").write_text(CASE.format(settings=settings))
    return folder / "case.toml"


def joint_covariance():
    """`BLOCKS` as one matrix, fission then n,gamma."""
    fission, gamma, cross = BLOCKS.values()
    return np.block([[fission, cross], [cross.T, gamma]])
