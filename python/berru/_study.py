"""Running a case, and its result as text or as JSON."""

from dataclasses import dataclass

from ._assimilation import adjust
from ._case import Case
from ._posterior import Posterior
from .nuclear import AssemblyNotes, assemble, read_covariances, read_sensitivities


@dataclass(frozen=True)
class Study:
    case: Case
    posterior: Posterior
    notes: AssemblyNotes

    def summary(self) -> str:
        parts = self.case.title, self.posterior.summary(parameters=False), str(self.notes)
        return "\n\n".join(filter(None, parts))

    def to_dict(self) -> dict[str, object]:
        """The result in JSON's types. A filtered-out experiment keeps its measured value."""
        posterior, measured = self.posterior, self.case.measured
        columns = {
            "computed": posterior.computed.mean,
            "computed_std": posterior.computed.std,
            "measured": measured.mean,
            "measured_std": measured.std,
            "best": posterior.responses.mean,
            "best_std": posterior.responses.std,
        }
        # Experiments come first, so the measured columns simply end before the applications.
        responses = {
            name: {
                key: float(column[row]) if row < len(column) else None
                for key, column in columns.items()
            }
            for row, name in enumerate(self.case.sensitivities)
        }
        return {
            "title": self.case.title,
            "chi2": posterior.chi2,
            "dof": posterior.dof,
            "p_value": posterior.p_value,
            "removed": list(posterior.removed),
            "responses": responses,
            "warnings": list(posterior.warnings),
            **self.notes.to_dict(),
        }


def run_case(case: Case) -> Study:
    assembly = assemble(
        {name: read_sensitivities(path) for name, path in case.sensitivities.items()},
        [read_covariances(path) for path in case.covariances],
        missing_covariance=case.missing_covariance,
        monte_carlo_error=case.monte_carlo_error,
    )
    sens, prior, model_error = assembly
    posterior = adjust(sens, prior, case.measured, model_error=model_error)
    if case.target_chi2 is not None:
        posterior = posterior.filter(case.target_chi2, method=case.filter)
    assembly.check_missing(posterior.measured)
    return Study(case, posterior, assembly.notes)
