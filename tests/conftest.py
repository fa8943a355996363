import matplotlib
import pytest
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """The problems are small, and idle BLAS threads would only slow a busy machine."""
    with threadpool_limits(1):
        yield
