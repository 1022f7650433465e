"""What is installed, which device will paint, and how to mend what is wrong."""

import os
import platform
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Literal

from runtime.errors import DeviceError, ImpastoError, gist
from runtime.files import cache_folder, scratch_folder

OUR_PACKAGES = ("sdk", "runtime", "export", "training")
OUR_ROOT = Path(__file__).resolve().parents[1]
REQUIRED = ("impasto", "numpy", "onnx", "av", "pillow")
# Module or distribution: what it is for, and the extra that installs it.
OPTIONAL = {
    "cuda-bindings": ("any use of a GPU", "cuda"),
    "tensorrt": ("the fastest painting on a GPU", "tensorrt"),
    "tensorrt_rtx": ("RTX cards, and building plans without a GPU", "rtx"),
    "openvino": ("faster video on a CPU with bf16", "openvino"),
    "torch": ("training, tuning and export", "train"),
}


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "note", "problem"]
    detail: str


def examine() -> list[Finding]:
    providers = metadata.packages_distributions()
    findings = [*_packages(providers), _onnxruntime(), *_hidden_modules(providers), _cache(), _video()]
    try:
        return [*findings, *_devices()]
    except (ImportError, AttributeError) as error:  # the findings above say which package is to blame
        return [*findings, Finding("device", "problem", f"None, because a package is broken ({error}).")]


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _packages(providers: Mapping[str, list[str]]) -> Iterator[Finding]:
    yield Finding("python", "ok", f"{platform.python_version()} at {sys.executable}")
    for name in REQUIRED:
        if version := _version(name):
            yield Finding(name, "ok", version)
        else:
            yield Finding(name, "problem", "Not installed. Run `pip install .` in the Impasto checkout.")
    for module, (purpose, extra) in OPTIONAL.items():
        if names := sorted(set(providers.get(module, [module] if _version(module) else ()))):
            yield Finding(module, "ok", ", ".join(f"{name} {_version(name)}" for name in names))
        else:
            yield Finding(module, "note", f'Not installed. For {purpose}, run `pip install ".[{extra}]"`.')


def _onnxruntime() -> Finding:
    """The two packages share one folder: each overwrites the other, and removing either breaks both."""
    installed = {name: version for name in ("onnxruntime", "onnxruntime-gpu") if (version := _version(name))}
    wanted = "onnxruntime-gpu" if "onnxruntime-gpu" in installed else "onnxruntime"
    cure = f"Run `pip uninstall -y onnxruntime onnxruntime-gpu && pip install {wanted}`."
    if len(installed) > 1:
        return Finding("onnxruntime", "problem", f"onnxruntime and onnxruntime-gpu have overwritten each other. {cure}")
    try:
        from onnxruntime import InferenceSession  # noqa: F401
    except ImportError as error:
        return Finding("onnxruntime", "problem", f"It cannot be imported ({error}). {cure}")
    return Finding("onnxruntime", "ok", ", ".join(f"{name} {version}" for name, version in installed.items()))


def _hidden_modules(providers: Mapping[str, list[str]]) -> Iterator[Finding]:
    for name in OUR_PACKAGES:
        # A script or `python -m` looks in its own folder first.
        spec = PathFinder.find_spec(name, [str(Path.cwd()), *sys.path])
        rivals = sorted(set(providers.get(name, ())) - {"impasto"})
        if spec and spec.origin and not _is_ours(name, Path(spec.origin).resolve()):
            yield Finding(
                name, "problem", f"{spec.origin} hides Impasto's `{name}`. Rename it, or work in another folder."
            )
        elif rivals:
            cure = f"Run `pip uninstall {' '.join(rivals)}` and install Impasto again, or use another environment."
            yield Finding(name, "problem", f"{', '.join(rivals)} also installs a package named `{name}`. {cure}")


def _is_ours(name: str, origin: Path) -> bool:
    """The installed copy, or the checkout that it was installed from."""
    root = origin.parents[1] if origin.name == "__init__.py" else origin.parent
    return origin == root / name / "__init__.py" and (root == OUR_ROOT or (root / "sdk" / "doctor.py").is_file())


def _cache() -> Finding:
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return Finding(
            "cache", "problem", f"Cannot write to {folder} ({error.strerror}). Set IMPASTO_CACHE to another."
        )
    return Finding("cache", "ok", os.fspath(folder))


def _video() -> Finding:
    """Only using them shows that PyAV, FFmpeg and the engine work together."""
    try:
        import sdk
        from runtime.pictures.pixels import Picture
        from runtime.pictures.probe import probe_picture
        from sdk.media.clips import TimedPicture
        from sdk.media.video_reader import VideoReader
        from sdk.media.video_writer import write_video

        bgr, rate = probe_picture(64, 96), Fraction(24)
        with scratch_folder() as folder, sdk.Stylizer(style=sdk.presets()[0], device="cpu") as stylizer:
            with write_video(folder / "a.mp4", 96, 64, rate) as writer:
                for index in range(3):
                    writer.write(TimedPicture(Picture(bgr), index / rate, 1 / rate))
            with closing(VideoReader(sdk.stylize_file(stylizer, folder / "a.mp4", folder / "b.mp4"))) as clip:
                changes = [abs(frame.picture.bgr - bgr.astype(int)).mean() for frame in clip.frames()]
        if len(changes) == 3 and min(changes) > 10:
            return Finding("video", "ok", "Wrote, painted and read a small clip.")
        cause = f"{len(changes)} of 3 frames came back, or they were not painted"
    except Exception as error:  # a library that does not suit us can fail in any way
        cause = gist(error)
    return Finding(
        "video", "problem", f"A small clip could not be painted ({cause}). Install Impasto in a new environment."
    )


def _devices() -> Iterator[Finding]:
    from runtime.backends.choice import open_backend
    from runtime.backends.cuda import driver
    from runtime.backends.gpu_choice import gpu_backends
    from runtime.engine.shipped import load_engine
    from runtime.paint.rehearsal import graphs_of

    on_cpu = Finding("device", "ok", f"cpu, with {open_backend('cpu').name}")
    try:
        gpus = driver.list_gpus()
    except DeviceError as error:
        yield from (Finding("gpu", "problem" if driver.gpu_present() else "note", str(error)), on_cpu)
        return
    for gpu in gpus:
        facts = f"{gpu.name}, {gpu.target}, {gpu.memory / 2**30:.0f} GiB, CUDA {driver.cuda_version(gpu.driver)}"
        yield Finding(f"cuda:{gpu.index}", "ok", facts)

    working: list[str] = []
    graphs = graphs_of(load_engine()).every()
    for name, open_one in gpu_backends(gpus[0], "auto", graphs).items():
        subject = f"{name} on cuda:0"
        try:
            with warnings.catch_warnings(action="ignore"):
                open_one().close()
        except ImpastoError as error:
            yield Finding(subject, "note" if working else "problem", str(error))
        else:
            working.append(name)
            yield Finding(subject, "ok", "Ran every graph of the default model, and agreed with the CPU.")
    yield Finding("device", "ok", f"cuda:0, with {working[0]}") if working else on_cpu
