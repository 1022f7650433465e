"""Impasto: repaint photos, video and a live camera in the style of any picture.

import sdk

painted = sdk.Stylizer(style="wave.jpg").run(frame)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from runtime.errors import (
    CameraError,
    Cancelled,
    CheckpointError,
    DeviceError,
    DownloadError,
    EngineError,
    ImpastoError,
    ImpastoWarning,
    InputError,
    MissingExtraError,
    OutOfMemoryError,
    OutputError,
    SettingError,
    StyleError,
    TrainingError,
)

if TYPE_CHECKING:
    from runtime.styles import Blend, Palette, Regions, Style
    from sdk.jobs.files import stylize_file
    from sdk.jobs.folders import FolderReport, stylize_folder
    from sdk.jobs.stills import stylize_frame
    from sdk.stream import Stream
    from sdk.stylizer import Stylizer
    from sdk.webcam.app import run_webcam

__version__ = "0.2.0"
TUNING_MINUTES = 4.5  # by default; here, as the command shows it without loading the rest

# Imported on first use, so that `import sdk` and `impasto --help` stay quick.
_HOMES = {
    "Blend": "runtime.styles",
    "FolderReport": "sdk.jobs.folders",
    "Palette": "runtime.styles",
    "Regions": "runtime.styles",
    "Stream": "sdk.stream",
    "Style": "runtime.styles",
    "Stylizer": "sdk.stylizer",
    "run_webcam": "sdk.webcam.app",
    "stylize_file": "sdk.jobs.files",
    "stylize_frame": "sdk.jobs.stills",
    "stylize_folder": "sdk.jobs.folders",
}

__all__ = [
    "Blend", "CameraError", "Cancelled", "CheckpointError", "DeviceError", "DownloadError", "EngineError",
    "FolderReport",
    "ImpastoError", "ImpastoWarning", "InputError", "MissingExtraError", "OutOfMemoryError", "OutputError", "Palette",
    "Regions", "SettingError", "Stream", "Style", "StyleError", "Stylizer", "TrainingError", "presets", "run_webcam",
    "stylize_file", "stylize_folder", "stylize_frame",
]  # fmt: skip


def presets() -> list[str]:
    """The names of the styles that come with Impasto."""
    from runtime.styles.storage import preset_names

    return preset_names()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sdk' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
