"""The TensorRT double may offer nothing that the real packages lack, and must name its arguments as they do."""

import inspect
import re

import pytest

lean = pytest.importorskip("tensorrt_lean")
rtx = pytest.importorskip("tensorrt_rtx")
double = pytest.importorskip("tests.doubles.tensorrt")

CLASSES = double.Strict.__subclasses__()
BUILDER_ONLY = {"Builder", "OnnxParser", "INetworkDefinition", "IBuilderConfig"}
RTX_ONLY = {"IRuntimeCache", "cuda_graph_strategy", "create_runtime_cache", "set_runtime_cache"}
RTX_ONLY |= {"dynamic_shapes_kernel_specialization_strategy"}


def overloads(method):
    """For each signature in a pybind11 docstring, its arguments' names and how many of them are required."""
    for arguments in re.findall(rf"{method.__name__}\(self: (.*)\) -> ", method.__doc__):
        parts = re.split(r", (?=\w+: )", arguments)[1:]
        yield [part.partition(":")[0] for part in parts], sum(" = " not in part for part in parts)


@pytest.mark.parametrize("package", [lean, rtx], ids=["tensorrt", "rtx"])
@pytest.mark.parametrize("fake", CLASSES, ids=lambda fake: fake.__name__)
def test_the_double_has_the_real_signatures(package, fake):
    absent = BUILDER_ONLY | RTX_ONLY if package is lean else set()
    if fake.__name__ in absent:
        assert not hasattr(package, fake.__name__)
        return
    for name, member in vars(fake).items():
        if name.startswith("_") or name in absent:
            continue
        real = getattr(getattr(package, fake.__name__), name)
        if not inspect.isfunction(member):
            assert isinstance(real, property), name
            continue
        ours = list(inspect.signature(member).parameters)[1:]
        assert any(names[: len(ours)] == ours and required <= len(ours) for names, required in overloads(real)), name
