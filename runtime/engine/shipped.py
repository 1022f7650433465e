"""Finding an engine: those inside the wheel by name, and others by path."""

import os
import zipfile
from contextlib import suppress
from pathlib import Path

from runtime.downloads import fetch
from runtime.engine import VGG_MEMBER, Engine
from runtime.engine.archive import MANIFEST
from runtime.errors import EngineError
from runtime.files import StrPath
from runtime.vgg_layers import VGG

DEFAULT_ENGINE, STUDIO = "live", "studio"
MODELS = Path(__file__).with_name("models")


def engine_names() -> list[str]:
    return sorted(path.stem for path in MODELS.glob("*.engine"))


def is_engine(source: StrPath) -> bool:
    """Whether `source` names an engine, even a damaged one, rather than weights."""
    if source in (*engine_names(), STUDIO) or Path(source).suffix == ".engine":
        return True
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(source) as archive:
        return MANIFEST in archive.namelist()
    return False


def load_engine(engine: Engine | StrPath | None = None) -> Engine:
    """Open a shipped model by its name, or an engine file by its path."""
    if isinstance(engine, Engine):
        return engine
    if engine is None:
        engine = DEFAULT_ENGINE
    if not isinstance(engine, str | os.PathLike):
        raise EngineError(f"The engine must be a path or a model's name, not {type(engine).__name__}.")
    if engine == STUDIO:
        first_coat = load_engine()
        return Engine(first_coat.manifest, first_coat.members | {VGG_MEMBER: fetch(VGG)}, STUDIO)
    if engine in engine_names():
        return Engine.load(MODELS / f"{engine}.engine")
    if not os.path.exists(engine):  # noqa: PTH110 - Path.exists raises on names that are too long
        names = ", ".join(sorted([*engine_names(), STUDIO]))
        raise EngineError(f"There is no engine {engine}. Check the path, or name a shipped model: {names}.")
    if Path(engine).is_dir() or Path(engine).suffix in (".safetensors", ".pth"):
        raise EngineError(f"{engine} is not an engine. To make one of weights, run `python -m export.build_engine`.")
    return Engine.load(engine)
