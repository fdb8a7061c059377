from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="session")
def shared():
    """The folder of public reference data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture(params=[1, 2], ids=["1 thread", "2 threads"])
def threads(request):
    with threadpool_limits(request.param, user_api="openmp"):
        yield request.param
