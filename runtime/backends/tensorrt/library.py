"""Finding and loading TensorRT or TensorRT-RTX, which share an API."""

import importlib
import importlib.util
import re
from collections import deque
from functools import cache
from pathlib import Path
from typing import Any

from runtime.errors import DeviceError, EngineError
from runtime.files import StrPath

CLASSIC, RTX = "tensorrt", "tensorrt_rtx"
EXTRAS = {CLASSIC: "tensorrt", RTX: "rtx"}
LEAST_VERSIONS = {CLASSIC: (10, 13), RTX: (1, 7)}


class Log:
    """What TensorRT has said lately. Its calls return only None or False; the reason comes here."""

    def __init__(self) -> None:
        self.problems: deque[str] = deque(maxlen=100)
        self.activation_bytes = 0

    def take(self) -> list[str]:
        """Warnings and errors since the last call, each once."""
        return list(dict.fromkeys(self.problems.popleft() for _ in range(len(self.problems))))

    def explain(self) -> str:
        return "; ".join(self.take()[-3:]) or "it gave no reason"


class TensorRT:
    """A loaded library and its logger, of which a process may have only one."""

    def __init__(self, name: str, module: Any) -> None:
        self.name = name
        self.module = module
        self.version: str = module.__version__
        self.is_rtx = name == RTX
        self.log = Log()
        self.logger = _make_logger(module, self.log)
        self._plugins: set[Path] = set()

    def __str__(self) -> str:
        return f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {self.version}"

    def check_target(self, target: str) -> None:
        if self.is_rtx and target == "sm75":
            raise DeviceError(
                f"{self} has no fp32 matrix product for GTX 16 and RTX 20 cards (sm75), and Impasto's graphs need one. "
                'On such a card, run `pip install ".[tensorrt]"` in the Impasto checkout.'
            )

    def load_plugin(self, path: StrPath) -> None:
        """Load a shared library. The path must come from the user, never from an engine."""
        if self.is_rtx:
            raise EngineError(
                'TensorRT-RTX cannot use plugins. Leave the plugin out, or run `pip install ".[tensorrt]"` '
                "in the Impasto checkout and build on the GPU itself."
            )
        file = Path(path).resolve()
        if file not in self._plugins and self.module.get_plugin_registry().load_library(str(file)) is None:
            raise EngineError(
                f"{self} cannot load the plugin {path} ({self.log.explain()}). "
                "Check the path, and build it with CMake against this TensorRT's headers."
            )
        self._plugins.add(file)


def installed_libraries() -> list[str]:
    return [name for name in (CLASSIC, RTX) if importlib.util.find_spec(name)]


@cache
def load_library(name: str) -> TensorRT:
    cure = f'Run `pip install --upgrade ".[{EXTRAS[name]}]"` in the Impasto checkout.'
    try:
        library = TensorRT(name, importlib.import_module(name))
    except (ImportError, OSError, AttributeError) as error:
        raise DeviceError(f"{name} cannot be loaded ({error}). {cure}") from error
    if tuple(int(part) for part in library.version.split(".")[:2]) < LEAST_VERSIONS[name]:
        raise DeviceError(f"{library} is too old. {cure}")
    return library


def _make_logger(trt: Any, log: Log) -> Any:
    class Logger(trt.ILogger):
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.WARNING):
                log.problems.append(message.strip())
            elif found := re.search(r"Total Activation Memory: (\d+)", message):
                log.activation_bytes = int(found[1])

    return Logger()
