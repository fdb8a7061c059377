"""Nuclides and reactions: their numbers, their names, and which are sums of others."""

from collections.abc import Collection, Iterable

# A nuclide's ZA = 1000 Z + A, and a reaction's ENDF MT number.
Reaction = tuple[int, int]

TOTAL_NUBAR = 452
PROMPT_NUBAR = 456
CHI = 1018

_ELEMENTS = """
    H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se
    Br Kr Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy
    Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf
    Es Fm
"""
_SYMBOLS = dict(enumerate(_ELEMENTS.split(), start=1))
_HEAVIEST_MASS = 299

_REACTION_NAMES = {
    0: "scatter",
    1: "total",
    2: "elastic",
    4: "inelastic",
    16: "n,2n",
    18: "fission",
    101: "capture",
    102: "n,gamma",
    103: "n,p",
    104: "n,d",
    105: "n,t",
    106: "n,He-3",
    107: "n,alpha",
    TOTAL_NUBAR: "nubar",
    455: "delayed nubar",
    PROMPT_NUBAR: "prompt nubar",
    CHI: "chi",
}

# A sum is redundant beside any one of these parts.
_PARTS: dict[int, Collection[int]] = {
    0: (2, 4, 16),
    1: (0, *range(2, 118)),
    4: range(51, 92),
    101: range(102, 118),
    TOTAL_NUBAR: (PROMPT_NUBAR,),
}


def nuclide_name(za: int) -> str:
    """U-235, or C for a natural element. SCALE's bound and metastable ids stay numbers."""
    charge, mass = divmod(za, 1000)
    if charge not in _SYMBOLS or mass > _HEAVIEST_MASS:
        return str(za)
    return f"{_SYMBOLS[charge]}-{mass}" if mass else _SYMBOLS[charge]


def reaction_name(mt: int) -> str:
    return _REACTION_NAMES.get(mt, f"MT{mt}")


def label(reaction: Reaction) -> str:
    za, mt = reaction
    return f"{nuclide_name(za)} {reaction_name(mt)}"


def labels_by_nuclide(reactions: Iterable[Reaction]) -> list[str]:
    """One entry a nuclide, such as "W-184 (inelastic; n,2n)", in order of first appearance."""
    names: dict[int, list[str]] = {}
    for za, mt in reactions:
        names.setdefault(za, []).append(reaction_name(mt))
    return [f"{nuclide_name(za)} ({'; '.join(listed)})" for za, listed in names.items()]


def redundant_sums(reactions: Collection[Reaction]) -> set[Reaction]:
    """The reactions that would count their parts a second time."""
    return {
        (za, mt)
        for za, mt in reactions
        if any((za, part) in reactions for part in _PARTS.get(mt, ()))
    }
