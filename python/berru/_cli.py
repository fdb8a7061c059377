"""The `berru` command."""

import argparse
import io
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from ._case import read_case
from ._demo import demo_text
from ._errors import InputError
from ._study import run_case
from ._version import __version__

_BAD_INPUT = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names from users' files may have letters that the output's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(demo_text() if arguments.command == "demo" else _run(arguments.case, arguments.json))
    except InputError as error:
        print(f"berru: error: {error}", file=sys.stderr)
        return _BAD_INPUT
    return 0


def _run(path: Path, as_json: bool) -> str:
    study = run_case(read_case(path))
    return json.dumps(study.to_dict(), indent=2, allow_nan=False) if as_json else study.summary()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="berru", description="Best estimates with reduced uncertainties."
    )
    parser.add_argument("--version", action="version", version=f"berru {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="run a small built-in case with synthetic measurements")
    run = commands.add_parser("run", help="adjust nuclear data as a case file describes")
    run.add_argument("case", type=Path, metavar="CASE.toml", help="the case file")
    run.add_argument("--json", action="store_true", help="print JSON instead of the summary")
    return parser
