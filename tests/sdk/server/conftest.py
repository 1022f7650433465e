import warnings
from contextlib import ExitStack

import httpx2
import pytest

from sdk.server.easel import Engines
from sdk.server.limits import Limits
from sdk.server.running import serving
from tests.segmenters import write_toy_segmenter
from tests.toy_engine import write_toy_engine


@pytest.fixture(scope="session")
def engines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engines")
    toy = str(write_toy_engine(folder / "toy.engine"))
    return Engines(toy, toy, write_toy_segmenter(folder / "people.onnx"), "cpu", threads=1)


@pytest.fixture
def start(engines, tmp_path, monkeypatch):
    """Starts a server with a cache of its own, and gives a client of it."""
    monkeypatch.setenv("IMPASTO_CACHE", str(tmp_path / "cache"))
    warnings.filterwarnings("ignore", "This preset has no code")  # for the toy engine
    with ExitStack() as stack:

        def start(engines=engines, token=None, names=(), **limits):
            options = {"token": token, "names": names, "paintings": tmp_path / "paintings", "limits": Limits(**limits)}
            server = stack.enter_context(serving(engines, **options))
            client = stack.enter_context(httpx2.Client(base_url=server.url, timeout=60, trust_env=False, verify=False))
            client.server = server
            return client

        yield start


@pytest.fixture
def client(start):
    return start()


@pytest.fixture
def held(tmp_path):
    """Lists the users' files that the server holds."""
    return lambda: sorted(path.name for path in (tmp_path / "cache").glob("scratch-*/*/*"))
