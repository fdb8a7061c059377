"""What assembly changed, assumed or left out."""

from dataclasses import dataclass

from ._groups import Regrouping
from ._prior import Repair
from ._reactions import Reaction, label, labels_by_nuclide, reaction_name


@dataclass(frozen=True)
class AssemblyNotes:
    """What a reviewer of the result should know. Reactions are (ZA, MT).

    Attributes:
        no_covariance: reactions with a sensitivity and no variance in the library.
        assumed_std: the relative standard deviation given to those.
        sums_left_out: sum reactions that were dropped in favour of their parts.
        stand_ins: total nubars that took prompt nubar's covariance.
        repairs: each invalid set of `.reactions`, with the `.largest_change` of a correlation.
        regrouped: for each response whose groups do not nest in the library's, the shares of its
            summed absolute sensitivity that were `.split` and that lay `.outside`.
    """

    no_covariance: tuple[Reaction, ...]
    assumed_std: float
    sums_left_out: tuple[Reaction, ...]
    stand_ins: tuple[Reaction, ...]
    repairs: tuple[Repair, ...]
    regrouped: dict[str, Regrouping]

    def __str__(self) -> str:
        treatment = f"{100 * self.assumed_std:g}% assumed" if self.assumed_std else "taken as exact"
        sections = {
            f"No covariance, {treatment}": labels_by_nuclide(self.no_covariance),
            "Prompt nubar's covariance stands in for": list(map(label, self.stand_ins)),
            "Invalid covariances, repaired with their variances kept": [
                f"{', '.join(labels_by_nuclide(repair.reactions))}: "
                f"correlations moved by up to {repair.largest_change:.3g}"
                for repair in self.repairs
            ],
            "Groups that do not nest in the library's": [
                f"{name}: {100 * shares.split:.3g}% of the sensitivity split by lethargy, "
                f"{100 * shares.outside:.3g}% outside the library's range and dropped"
                for name, shares in self.regrouped.items()
            ],
            "Sum reactions left out where their parts are present": [
                reaction_name(mt) for mt in sorted({mt for _, mt in self.sums_left_out})
            ],
        }
        return "\n\n".join(
            "\n  ".join([f"{heading}:", *lines]) for heading, lines in sections.items() if lines
        )

    def to_dict(self) -> dict[str, object]:
        """The notes with reactions by name, ready for JSON."""
        return {
            "no_covariance": list(map(label, self.no_covariance)),
            "missing_covariance": self.assumed_std,
            "sums_left_out": list(map(label, self.sums_left_out)),
            "stand_ins": list(map(label, self.stand_ins)),
            "repairs": [
                {
                    "reactions": list(map(label, repair.reactions)),
                    "largest_change": repair.largest_change,
                }
                for repair in self.repairs
            ],
            "regrouped": {
                name: {"split": shares.split, "outside": shares.outside}
                for name, shares in self.regrouped.items()
            },
        }
