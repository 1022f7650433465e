"""The GPU tests and benchmark on a Linux machine that has no network, with the real ONNX Runtime and TensorRT-RTX.

    python benchmarks/offline.py pack KIT [--python 3.12] [--have FILE]     where there is a network
    python benchmarks/offline.py run KIT [--out FOLDER]                     on the GPU machine, in a checkout

The GPU machine needs pip and a CUDA 13 build of PyTorch, whose cuDNN and cuBLAS are used. `run` keeps the parts that
it has seen, so they may arrive one at a time. It changes nothing outside its --work and --out folders.
"""

import argparse
import hashlib
import importlib.util
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PARTS_MISSING = 3  # the exit status
_PART = re.compile(r"(?P<digest>[0-9a-f]{16})\.(?P<number>\d+)-of-(?P<count>\d+)\.part")
_PLATFORMS = [f"manylinux_2_{minor}_x86_64" for minor in range(17, 36)] + ["manylinux2014_x86_64"]
_FOR_TESTS = ["cuda-bindings>=13", "cuda-core>=1", "hypothesis", "psutil", "pytest", "scikit-image"]


def package_name(text: str) -> str:
    """Of a requirement, a line of `pip freeze` or a wheel."""
    name = text.partition("-")[0] if text.endswith(".whl") else re.split(r"[^\w.-]", text)[0]
    return re.sub(r"[_.]", "-", name.lower())


def download(folder: Path, python: str, have: set[str], with_rtx: bool) -> None:
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    unwanted = {"onnxruntime", "opencv-python", *have} - {"onnxruntime-gpu"}
    needs = [x.partition(";")[0] for x in (*needs, *_FOR_TESTS) if package_name(x) not in unwanted]
    if with_rtx:  # it is published as source, though the two packages that it needs are wheels
        subprocess.run([*_pip("wheel"), "--no-deps", "--wheel-dir", folder, "tensorrt-rtx-cu13"], check=True)
        needs += map(str, folder.iterdir())
    target = [f"--python-version={python}", *(f"--platform={name}" for name in _PLATFORMS)]
    subprocess.run([*_pip("download"), "--only-binary=:all:", *target, "--dest", folder, *needs], check=True)
    for wheel in folder.iterdir():
        if package_name(wheel.name) in unwanted:
            wheel.unlink()


def split(wheels: Iterable[Path], kit: Path, part_bytes: int) -> list[Path]:
    with tarfile.open(fileobj=(joined := io.BytesIO()), mode="w") as archive:
        for wheel in sorted(wheels):
            archive.add(wheel, wheel.name)
    data = joined.getbuffer()
    starts, digest = range(0, len(data), part_bytes), hashlib.sha256(data).hexdigest()[:16]
    parts = [kit / f"{digest}.{number:02}-of-{len(starts):02}.part" for number in range(1, len(starts) + 1)]
    kit.mkdir(parents=True, exist_ok=True)
    for part, start in zip(parts, starts, strict=True):
        part.write_bytes(data[start : start + part_bytes])
    return parts


def install(kit: Path, work: Path) -> Path:
    """Take the kit's parts, and once all have come, install them. Gives the folder for PYTHONPATH."""
    brought = [match for path in kit.glob("*.part") if (match := _PART.fullmatch(path.name))]
    if len({match["digest"] for match in brought}) != 1:
        sys.exit(f"error: {kit} must hold at least one part, and parts of one kit only.")
    digest, count = brought[0]["digest"], int(brought[0]["count"])
    folder, site = work / digest, work / digest / "site"
    if site.exists():
        return site
    folder.mkdir(parents=True, exist_ok=True)
    for match in brought:
        shutil.copyfile(kit / match[0], folder / match[0])
    parts = [folder / f"{digest}.{number:02}-of-{count:02}.part" for number in range(1, count + 1)]
    if missing := [part.name for part in parts if not part.exists()]:
        print(f"Kept {count - len(missing)} of {count} parts. Run this again with {', '.join(missing)}.")
        sys.exit(PARTS_MISSING)
    data = b"".join(part.read_bytes() for part in parts)
    if not hashlib.sha256(data).hexdigest().startswith(digest):
        sys.exit("error: A part was damaged on its way. Bring the parts again.")
    with tempfile.TemporaryDirectory(dir=folder) as scratch, tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extractall(scratch, filter="data")
        wheels, unfinished = list(Path(scratch).glob("*.whl")), Path(scratch) / "site"
        subprocess.run([*_pip("install"), "--no-index", "--no-deps", "--target", unfinished, *wheels], check=True)
        unfinished.rename(site)
    return site


def run_checks(site: Path, out: Path, steps: list[str]) -> int:
    """Each back end gets processes of its own, so that one which crashes costs the others nothing."""
    nvidia = importlib.util.find_spec("nvidia")
    places = [site / "nvidia", *map(Path, (nvidia and nvidia.submodule_search_locations) or ())]
    libraries = [*(str(path) for place in places for path in place.glob("*/lib")), os.environ.get("LD_LIBRARY_PATH")]
    environment = os.environ | {"PYTHONPATH": f"{ROOT}:{site}", "LD_LIBRARY_PATH": ":".join(filter(None, libraries))}
    environment |= {
        "IMPASTO_CACHE": str(site.parent / "cache"),
        "PYTHONUNBUFFERED": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    out.mkdir(parents=True, exist_ok=True)
    passed: dict[str, bool] = {}

    def attempt(title: str, *command: str) -> bool:
        options = {"cwd": ROOT, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen([sys.executable, *command], **options) as process, (out / "log.txt").open("ab", 0) as log:
            for lines in ([f"\n== {title}\n".encode()], process.stdout):
                for line in lines:
                    log.write(line), sys.stdout.buffer.write(line), sys.stdout.flush()
        passed[title] = not process.returncode
        return passed[title]

    opens = "from runtime.backends import gpu_choice as c; c.gpu_backends(c.driver.find_gpu(0))[{!r}]().close()"
    tests = [
        str(path) for path in ROOT.glob("tests/**/test_*.py") if re.search(r"mark\.gpu\b", path.read_text("utf-8"))
    ]
    pytest = ["-m", "pytest", "-m", "gpu", "-q", "-rs", "--tb=short", "-p", "no:cacheprovider", *tests, "-k"]
    for name in ("onnxruntime", "tensorrt_rtx"):
        if not attempt(f"{name} opens", "-c", opens.format(name)):
            continue
        if "benchmark" in steps:
            attempt(f"{name} benchmark", "-m", "benchmarks.gpu", f"--backend={name}", f"--json={out / name}.json")
        if "tests" in steps:
            attempt(f"{name} tests", *pytest, name)
    if "other-tests" in steps:
        attempt("other tests", *pytest, "not onnxruntime and not tensorrt_rtx")
    print("", *(f"{title}: {'yes' if worked else 'NO'}" for title, worked in passed.items()), sep="\n")
    del passed["tensorrt_rtx opens"]  # it is made for RTX cards, and may refuse others
    return int(not all(passed.values()))


def _pip(command: str) -> list[str]:
    return [sys.executable, "-m", "pip", command, "--quiet", "--disable-pip-version-check"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    pack, run = commands.add_parser("pack").add_argument, commands.add_parser("run").add_argument
    pack("kit", type=Path)
    pack("--python", default="3.12", help="the GPU machine's version")
    pack("--have", type=Path, help="what `pip freeze` prints there: these packages are left out")
    pack("--without-rtx", action="store_true")
    pack("--part-mb", type=int, default=32, choices=range(1, 67), metavar="1..66")
    run("kit", type=Path)
    run("--work", type=Path, default=Path.home() / ".cache" / "impasto-offline")
    run("--out", type=Path, default=Path("gpu-results"))
    steps = ["benchmark", "tests", "other-tests"]
    run("--only", nargs="+", choices=steps, default=steps)
    options = parser.parse_args()
    if options.command == "run":
        sys.exit(run_checks(install(options.kit, options.work.absolute()), options.out.absolute(), options.only))
    have = set(map(package_name, options.have.read_text().split())) if options.have else set()
    with tempfile.TemporaryDirectory() as folder:
        download(Path(folder), options.python, have, not options.without_rtx)
        print(*split(Path(folder).iterdir(), options.kit, options.part_mb * 10**6), sep="\n")


if __name__ == "__main__":
    main()
