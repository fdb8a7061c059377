import pytest

from berru import InputError
from berru._case import read_case
from nuclear_files import write_case


def test_paths_are_relative_to_the_file_that_names_them(tmp_path):
    folder = tmp_path / "study [2]"
    (folder / "tables").mkdir(parents=True)
    path = write_case(folder)
    (folder / "extra.coverx").touch()
    (folder / "tables/[a].csv").write_text("name,file,measured,std\nbare,../bare.sdf,1.0,0.002\n")
    path.write_text(path.read_text().replace("experiments.csv", "tables/[a].csv"))

    case = read_case(path)
    assert case.covariances == [folder / "extra.coverx", folder / "library.coverx"]
    assert case.sensitivities == {
        "bare": folder / "tables/../bare.sdf",
        "cask": folder / "cask.sdf",
    }
    assert (case.measured.mean.tolist(), case.measured.std.tolist()) == ([1.0], [0.002])


def test_defaults(tmp_path):
    case = read_case(write_case(tmp_path))
    assert (case.missing_covariance, case.target_chi2) == (None, None)
    assert (case.monte_carlo_error, case.filter) == (True, "delta_chi")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("target_chi = 1", "unknown key 'target_chi'. Did you mean 'target_chi2'"),
        ("reactions = 1", "unknown key 'reactions'. The keys are title, "),
        ("target_chi2 = '1.2'", "target_chi2 is '1.2'; it should be a finite number"),
        ("target_chi2 = nan", "target_chi2 is nan"),
        ("missing_covariance = true", "missing_covariance is True"),
        ("missing_covariance = -0.1", "missing_covariance is -0.1"),
        ("monte_carlo_error = 'no'", "monte_carlo_error is 'no'; it should be true or false"),
        ("filter = 'diagonal'", "filter has no effect without target_chi2"),
        ("target_chi2 = 1\nfilter = 'best'", "filter .*'best'.*delta_chi"),
        ("target_chi2 = 1,2", "not valid TOML.*line 4"),
    ],
)
def test_bad_settings(tmp_path, settings, message):
    with pytest.raises(InputError, match=rf"case\.toml.*{message}"):
        read_case(write_case(tmp_path, settings))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("case.toml", "*.coverx", "*.cov", r"covariances names .*\*\.cov, but there is no such"),
        ("case.toml", '"*.coverx"', "", "covariances is missing or empty"),
        ("case.toml", '"*.coverx"', "1", r"covariances is \[1\]"),
        ("case.toml", 'experiments = "experiments.csv"', "", "experiments is missing"),
        ("case.toml", "cask.sdf", "*.sdf", "application 1: file should name one file"),
        ("case.toml", '"cask"', '"wet"', "application 1: the name 'wet' is .* already taken"),
        ("case.toml", "file =", "files =", "application 1: unknown key 'files'. Did you mean"),
        ("case.toml", "file =", "target_chi2 = 1\nfile =", "move it above the first"),
        ("experiments.csv", "wet.sdf", "dry.sdf", "row 3, column 'file': there is no file"),
        ("experiments.csv", "0.0030", "-0.003", "row 3, column 'std': .* negative"),
    ],
)
def test_bad_files(tmp_path, name, old, new, message):
    path = write_case(tmp_path)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_case(path)
