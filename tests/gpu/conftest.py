from contextlib import closing

import pytest

from runtime.backends.cuda import driver
from runtime.errors import ImpastoError


@pytest.fixture(scope="session")
def gpu():
    if not driver.gpu_present():
        pytest.skip("needs an NVIDIA GPU")
    return driver.find_gpu(0)


@pytest.fixture(params=["tensorrt", "tensorrt_rtx", "onnxruntime", "torch"])
def open_gpu(request, gpu):
    """Opens each installed back end in turn. torch's stands in where the product's are missing."""
    from benchmarks.torch_backend import usable_backends

    if request.param not in usable_backends(gpu):
        pytest.skip(f"needs {request.param} with CUDA")
    if request.param == "tensorrt_rtx" and "RTX" not in gpu.name:
        try:
            usable_backends(gpu)[request.param]().close()
        except ImpastoError as error:
            pytest.skip(f"TensorRT-RTX refuses the {gpu.name}: {error}")
    return usable_backends(gpu)[request.param]


@pytest.fixture
def backend(open_gpu):
    with closing(open_gpu()) as opened:
        yield opened
