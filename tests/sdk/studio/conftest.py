from dataclasses import replace

import pytest

import sdk
from sdk.studio import canvas
from tests.painting import photo
from tests.toy_studio import toy_studio


@pytest.fixture(scope="package")
def _one_studio():
    with sdk.Stylizer(toy_studio(), style=photo(64, 80, "coffee"), device="cpu", threads=1) as stylizer:
        yield stylizer


@pytest.fixture
def studio(_one_studio, monkeypatch):
    """With a random VGG, and few steps."""
    monkeypatch.setattr(canvas, "COATS", tuple(replace(coat, steps=3) for coat in canvas.COATS))
    return _one_studio
