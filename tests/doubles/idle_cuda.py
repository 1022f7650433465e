"""Libraries under which the real CUDA provider of ONNX Runtime starts without a GPU.

It places nodes, and its kernels check their arguments and work out their shapes. No value is computed.
"""

import re
from pathlib import Path

import onnxruntime as ort
import pytest

from tests.runtime.kernels.tools import run

_PROVIDER = Path(ort.__file__).parent / "capi" / "libonnxruntime_providers_cuda.so"
_LIBRARIES = ("libcublasLt.so.13", "libcublas.so.13", "libcurand.so.10", "libcuda.so.1")
CUDNN = ("libcudnn.so.9", "libcudnn.so")


def build_idle_cuda(folder):
    """One library under every name, for LD_LIBRARY_PATH. What idle_cuda.c does not define returns 0."""
    if not _PROVIDER.exists():
        pytest.skip("needs onnxruntime-gpu on Linux")
    names = set(re.findall(r" U (_*cu\w+)", run("nm", "-D", _PROVIDER)))
    names |= {name.decode() for name in re.findall(rb"cudnn[A-Z]\w+", _PROVIDER.read_bytes())}  # looked up later
    (folder / "rest.c").write_text("".join(f"__attribute__((weak)) int {name}() {{ return 0; }}\n" for name in names))
    sources, library = (Path(__file__).with_suffix(".c"), folder / "rest.c"), folder / "libcudart.so.13"
    run("nvcc", "-shared", "-cudart=none", "-Xcompiler=-fPIC", "-Xlinker=-Bsymbolic", "-o", library, *sources)
    for name in (*_LIBRARIES, *CUDNN):
        (folder / name).symlink_to(library)
    return folder
