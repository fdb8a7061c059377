import json
import subprocess
import sys

import numpy as np
import pytest

import berru
from berru._cli import main
from nuclear_files import SYSTEMS, joint_covariance, write_case


@pytest.fixture
def run_json(capsys):
    def run_json(path):
        assert main(["run", str(path), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run_json


@pytest.fixture
def topsy(shared, tmp_path):
    """Writes the Topsy case with other settings."""

    def topsy(settings="missing_covariance = 0", library="endfb71-56g.coverx"):
        data = (shared / "data/nuclear").as_posix()
        (tmp_path / "topsy.toml").write_text(f"""
            covariances = ["{data}/sauna/{library}"]
            experiments = "{shared.as_posix()}/cases/topsy/experiments.csv"
            {settings}
            [[application]]
            name = "HMF003-07"
            file = "{data}/scale/HEU-MET-FAST-003-007.sdf"
        """)
        return tmp_path / "topsy.toml"

    return topsy


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


def test_synthetic_case_matches_a_dense_update(tmp_path, run_json):
    first = 1.004 * np.array([np.hstack(list(system.values())) for system in SYSTEMS.values()])
    cov = first @ joint_covariance() @ first.T + 2e-4**2 * np.eye(3)
    deviation = 1.004 - np.array([1.0, 0.999])
    inverse = np.linalg.inv(cov[:2, :2] + np.diag([0.002, 0.003]) ** 2)
    chi2 = deviation @ inverse @ deviation

    result = run_json(write_case(tmp_path))
    assert (result["dof"], result["removed"]) == (2, [])
    assert [result["chi2"], result["p_value"]] == pytest.approx([chi2, np.exp(-chi2 / 2)])
    assert result["responses"]["wet"]["measured"] == 0.999
    assert result["responses"]["cask"] == pytest.approx(
        {
            "computed": 1.004,
            "computed_std": np.sqrt(cov[2, 2]),
            "measured": None,
            "measured_std": None,
            "best": 1.004 - cov[2, :2] @ inverse @ deviation,
            "best_std": np.sqrt(cov[2, 2] - cov[2, :2] @ inverse @ cov[:2, 2]),
        }
    )


@pytest.mark.parametrize("library", ["endfb71-56g.coverx", "endfb71-56g.txt", "endfb71-56g.*"])
@pytest.mark.parametrize(
    ("monte_carlo_error", "chi2", "best", "prior_pcm", "posterior_pcm"),
    [("true", 5.44262, 1.0019988, 1420.0, 179.18), ("false", 5.45107, 1.0019955, 1419.9, 177.97)],
)
def test_topsy(topsy, run_json, library, monte_carlo_error, chi2, best, prior_pcm, posterior_pcm):
    settings = f"missing_covariance = 0\nmonte_carlo_error = {monte_carlo_error}"
    result = run_json(topsy(settings, library))
    application = result["responses"]["HMF003-07"]
    assert round(result["chi2"], 5) == chi2
    assert round(application["best"], 7) == best
    assert round(application["computed_std"] * 1e5, 1) == prior_pcm
    assert round(application["best_std"] * 1e5, 2) == posterior_pcm
    assert "W-184 inelastic" in result["no_covariance"]
    assert (result["repairs"], result["regrouped"]) == ([], {})


@pytest.mark.parametrize(("target", "removed"), [(0.35, [12, 11, 5]), (0.2, [12, 11, 5, 6])])
def test_topsy_filtered(topsy, run_json, target, removed):
    result = run_json(topsy(f"missing_covariance = 0\ntarget_chi2 = {target}"))
    assert result["removed"] == [f"HMF003-{number:02d}" for number in removed]
    assert result["dof"] == 12 - len(removed)
    assert result["responses"]["HMF003-12"]["measured"] == 1


def test_topsy_stops_unless_missing_covariance_is_stated(topsy, capsys):
    assert main(["run", str(topsy(settings=""))]) == 2
    assert "W-184 (inelastic" in capsys.readouterr().err


def test_topsy_summary(shared, capsys):
    assert main(["run", str(shared / "cases/topsy/case.toml")]) == 0
    summary = capsys.readouterr().out
    assert summary.startswith("Topsy: ")
    assert "HMF003-07" in summary
    assert "No covariance, taken as exact:\n  Ni-61 (elastic; " in summary


def test_run_loads_no_heavy_library(tmp_path):
    script = f"""
import sys
from berru._cli import main
assert main(["run", {str(write_case(tmp_path, "target_chi2 = 1"))!r}]) == 0
assert not {{"scipy", "pandas"}} & set(sys.modules)
"""
    assert python("-c", script).stderr == ""


@pytest.mark.parametrize("name", ["case.toml", "experiments.csv", "wet.sdf", "library.coverx"])
def test_cut_or_missing_file_exits_with_2(tmp_path, capsys, name):
    case, path = write_case(tmp_path), tmp_path / name
    for damage in (lambda: path.write_bytes(path.read_bytes()[:40]), path.unlink):
        damage()
        assert main(["run", str(case), "--json"]) == 2
        output = capsys.readouterr()
        assert output.out == ""
        assert path.suffix in output.err


def test_bad_input_prints_no_traceback(tmp_path):
    process = python("-m", "berru", "run", str(tmp_path / "absent.toml"))
    assert process.returncode == 2
    assert process.stderr.startswith(f"berru: error: {tmp_path / 'absent.toml'} cannot be read")
    assert process.stderr.count("\n") == 1


def test_title_survives_an_ascii_terminal(tmp_path, monkeypatch):
    case = write_case(tmp_path)
    case.write_text(case.read_text().replace("A synthetic case", "Sphère"), encoding="utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert python("-m", "berru", "run", str(case)).stdout.startswith("Sph\\xe8re\n")


def test_version():
    assert python("-m", "berru", "--version").stdout == f"berru {berru.__version__}\n"


def test_demo(capsys):
    assert main(["demo"]) == 0
    assert "synthetic" in capsys.readouterr().out
