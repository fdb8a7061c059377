"""Loading the core, and living with threads and processes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import berru
from berru import _core, _cpu
from reference import random_covariance


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )


@pytest.mark.parametrize("chosen", ["", *_cpu.instruction_sets()])
def test_the_best_instruction_set_is_the_default(chosen):
    run = python(
        "from berru import _core; print(_core.instruction_set)", BERRU_INSTRUCTION_SET=chosen
    )
    assert run.stdout.strip() == (chosen or _cpu.instruction_sets()[-1])


def test_an_instruction_set_that_the_processor_lacks_is_refused():
    assert (
        "this processor runs baseline"
        in python("import berru", BERRU_INSTRUCTION_SET="avx9").stderr
    )


def test_importing_berru_does_not_import_scipy():
    assert python("import berru, sys; print('scipy' in sys.modules)").stdout.strip() == "False"


def test_thread_limits_reach_the_core(threads):
    assert _core.thread_count() == threads


def test_python_threads_at_once_get_identical_answers(rng):
    sens = berru.Sensitivities.from_packed(0, np.ones(30), fourth=rng.normal(size=40_920))
    prior = berru.Estimate(np.zeros(30), random_covariance(rng, 30))
    with ThreadPoolExecutor(4) as pool:
        answers = set(pool.map(lambda _: berru.propagate(sens, prior).std[0], range(12)))
    assert answers == {berru.propagate(sens, prior).std[0]}


def test_a_forked_child_can_compute():
    code = """
import os, numpy as np
from berru._dense import gram
a = np.ones((400, 400))
gram(a)
if os.fork() == 0:
    os._exit(int(gram(a)[0, 0] != 400))
print(os.wait()[1], gram(a)[0, 0])
"""
    assert python(code, OMP_NUM_THREADS="2").stdout.split() == ["0", "400.0"]


def test_a_long_call_releases_the_interpreter_and_can_be_interrupted():
    # Left alone the product would take hours, so this passes only if the timer's thread runs.
    code = """
import _thread, threading, numpy as np
from berru._dense import product
a = np.broadcast_to(1.0, (300, 10**10))
threading.Timer(0.2, _thread.interrupt_main).start()
product(a, a.T)
"""
    assert "KeyboardInterrupt" in python(code).stderr
