"""The C++ core, in the fastest build that this processor can run."""

import os
from importlib import import_module

# Under OMP_PROC_BIND, loading OpenMP first would pin NumPy's BLAS to one thread.
import numpy  # noqa: F401

from ._cpu import instruction_sets
from ._errors import InputError

instruction_set = os.environ.get("BERRU_INSTRUCTION_SET") or instruction_sets()[-1]
if instruction_set not in instruction_sets():
    raise InputError(
        f"BERRU_INSTRUCTION_SET is {instruction_set!r}; this processor runs "
        f"{', '.join(instruction_sets())}."
    )

_kernels = import_module(f"._native.{instruction_set}.kernels", __package__)
globals().update((name, item) for name, item in vars(_kernels).items() if name[0] != "_")
