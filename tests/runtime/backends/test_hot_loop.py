"""The TensorRT back end and the CUDA layer under it, on the doubles."""

import gc
from contextlib import closing

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runtime.backends.choice import open_backend
from runtime.backends.cuda.device import Device, Event
from runtime.errors import DeviceError, EngineError, InputError
from tests.runtime.backends.helpers import INVERT, SHAPE, Inverter, noise

doubles = pytest.importorskip("tests.doubles.cuda")

HOST_WAITS = ("cuStreamSynchronize", "cuCtxSynchronize", "cuEventSynchronize")


@pytest.fixture
def backend(tensorrt):
    with closing(open_backend("cuda")) as opened:
        yield opened


@pytest.mark.parametrize("in_flight", [0, 1, 3, 40])
def test_overlapped_frames_come_back_as_themselves(backend, in_flight):
    Inverter(backend).check_overlapped(45, in_flight)


@settings(max_examples=30, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(["write", "run", "copy", "read", "churn"]), st.integers(0, 99)), max_size=60))
def test_any_order_of_calls_takes_effect_in_that_order(backend, steps):
    inverter = Inverter(backend)
    source = result = np.zeros(SHAPE, np.uint8)
    reads = []
    for step, seed in steps:
        if step == "write":
            source = noise(seed)[:, ::-1]
            backend.write(inverter.source, source)
        elif step == "run":
            result = 255 - source
            inverter.run()
        elif step == "copy":
            source = result
            backend.copy(inverter.source, inverter.result)
        elif step == "read":
            reads.append((backend.read(inverter.result), result))
        else:
            backend.read(backend.allocate((1 << seed % 20,), np.uint8))
    for fetch, expected in reversed(reads):
        np.testing.assert_array_equal(fetch(), expected)


def test_large_frames_of_any_strides_are_copied_whole(backend):
    frame = noise(0, (1201, 901, 3))[::-1].transpose(1, 0, 2)
    buffer = backend.allocate((1, *frame.shape), np.uint8)
    backend.write(buffer, frame)
    np.testing.assert_array_equal(backend.read(buffer)()[0], frame)


def test_a_steady_frame_is_one_graph_launch_with_no_allocation(backend, cuda):
    inverter = Inverter(backend)
    inverter.check_overlapped(40, 1)
    cuda.calls.clear()
    inverter.check_overlapped(20, 1)
    assert cuda.calls["cuGraphLaunch"] == 20
    assert not {"cuMemAlloc", "cuMemHostAlloc", "cuEventCreate", "cuStreamSynchronize"} & cuda.calls.keys()


def test_queueing_a_frame_does_not_wait_for_the_one_before(backend, cuda):
    inverter = Inverter(backend)
    inverter.start(noise(0))()
    compute = cuda.streams[backend._cuda.compute]
    finished = compute.done
    first, second = inverter.start(noise(1)), inverter.start(noise(2))
    assert compute.done == finished
    first()
    assert finished < compute.done < compute.queued
    np.testing.assert_array_equal(second(), 255 - noise(2))


def test_writing_without_reading_holds_bounded_memory(backend, cuda):
    inverter = Inverter(backend)
    for seed in range(200):
        backend.write(inverter.source, noise(seed))
    assert len(cuda.blocks) < 100
    np.testing.assert_array_equal(backend.read(inverter.source)(), noise(199))


def test_a_plan_that_cannot_be_recorded_still_runs(backend, tensorrt, cuda):
    tensorrt.capturable = False
    cuda.calls.clear()
    Inverter(backend).check_overlapped(4, 1)
    assert cuda.calls["cuStreamBeginCapture"] and not cuda.calls["cuGraphLaunch"]


def test_sizes_can_alternate_and_dropped_ones_are_freed(backend, cuda, tensorrt):
    kept = Inverter(backend)
    held = []
    for width in range(1, 12):
        Inverter(backend, (1, 7, width, 3)).check_overlapped(3, 1)
        kept.check_overlapped(3, 1)
        held.append((len(cuda.blocks), len(cuda.graphs), len(tensorrt.alive)))
    assert held[-1] == held[3]


def test_closing_frees_everything_even_with_work_queued(backend, cuda, tensorrt):
    inverter = Inverter(backend)
    inverter.check_overlapped(3, 1)
    kept, pending = inverter.start(noise(0))(), inverter.start(noise(1))
    backend.close()
    assert (cuda.leftovers(), len(tensorrt.alive)) == ({}, 0)
    np.testing.assert_array_equal(kept, 255 - noise(0))
    for late in (inverter.run, pending):
        with pytest.raises(DeviceError, match="closed"):
            late()


def test_a_forgotten_back_end_frees_everything(tensorrt, cuda):
    Inverter(open_backend("cuda")).start(noise(0))
    gc.collect()
    assert cuda.leftovers() == {}


def test_running_out_of_memory_names_the_cure_and_is_survived(backend, cuda):
    cuda.memory_limit = 1 << 20
    with pytest.raises(DeviceError, match=r"OUT_OF_MEMORY.*smaller size"):
        backend.allocate((1 << 21,), np.uint8)
    Inverter(backend).check_overlapped(2, 0)


def test_buffers_that_do_not_suit_the_plan_are_refused(backend):
    source = backend.allocate(SHAPE, np.uint8)
    with pytest.raises(EngineError, match=r"out as uint8 \(1, 24, 32, 3\)"):
        backend.bind(INVERT, {"in": source}, {"out": backend.allocate((1, 24, 31, 3), np.uint8)})
    with pytest.raises(EngineError, match="outside the profile"):
        Inverter(backend, (1, 1, 4000, 3))


@pytest.mark.parametrize("named_stream", [True, False])
def test_gpu_arrays_stay_on_the_gpu_and_their_stream_is_respected(backend, cuda, monkeypatch, named_stream):
    inverter = Inverter(backend)
    array = doubles.FakeGpuArray(cuda, noise(0)[0], stream=1)
    if not named_stream:  # as with pycuda, whose own context is current
        interface = doubles.FakeGpuArray.__cuda_array_interface__.fget
        unnamed = property(lambda self: interface(self) | {"stream": None})
        monkeypatch.setattr(doubles.FakeGpuArray, "__cuda_array_interface__", unnamed)
        cuda.contexts.append(7)
    cuda.calls.clear()
    backend.write(inverter.source, array)
    array.assign(noise(1)[0])
    array.get()
    inverter.run()
    result = backend.read_like(inverter.result, array)

    np.testing.assert_array_equal(result.get(), 255 - noise(0)[0])
    assert not {"cuMemcpyDtoHAsync", "cuMemcpyHtoDAsync"} & cuda.calls.keys()
    assert any(cuda.calls[wait] for wait in HOST_WAITS) != named_stream
    assert cuda.contexts == ([] if named_stream else [7])


def test_a_gpu_array_of_another_size_or_gpu_is_refused(tensorrt, cuda):
    cuda.gpus *= 2
    with closing(open_backend("cuda:1")) as backend:
        buffer = backend.allocate(SHAPE, np.uint8)
        with pytest.raises(InputError, match="shape"):
            backend.write(buffer, doubles.FakeGpuArray(cuda, noise(0)[:, 1:], stream=1))
        with pytest.raises(InputError, match="device='cuda:0'"):
            backend.write(buffer, doubles.FakeGpuArray(cuda, noise(0), stream=1))


class TestTheDoubleCatches:
    """Each test plants one fault in the product, to show that the tests above would fail."""

    @pytest.mark.parametrize("waiting", ["compute", "download"])
    def test_a_missing_wait_between_streams(self, backend, monkeypatch, waiting):
        inverter, order, stream = Inverter(backend), Event.order, getattr(backend._cuda, waiting)
        monkeypatch.setattr(Event, "order", lambda self, first, then: then == stream or order(self, first, then))
        with pytest.raises(AssertionError, match="frame 0"):
            inverter.check_overlapped(3, 1)

    def test_a_missing_wait_on_the_host(self, backend, monkeypatch):
        inverter = Inverter(backend)
        monkeypatch.setattr(Event, "wait", lambda self: None)
        with pytest.raises(AssertionError, match="frame 0"):
            inverter.check_overlapped(3, 1)

    def test_a_wrong_buffer_size(self, backend, cuda, monkeypatch):
        Inverter(backend)
        allocate = cuda._cuMemAlloc
        with monkeypatch.context() as patch:
            patch.setattr(cuda, "_cuMemAlloc", lambda nbytes: allocate(nbytes - 1))
            patch.setattr(cuda, "_cuMemsetD8Async", lambda *arguments: None)
            short = backend.allocate(SHAPE, np.uint8)
        run = backend.bind(INVERT, {"in": backend.allocate(SHAPE, np.uint8)}, {"out": short})
        run()
        with pytest.raises(doubles.Misuse, match="wrong buffer size"):
            backend._cuda.synchronize()

    def test_a_use_after_free(self, backend, cuda, monkeypatch):
        inverter = Inverter(backend)
        backend._cuda.synchronize()
        inverter.run()
        del inverter
        with monkeypatch.context() as patch:
            patch.setattr(Device, "synchronize", lambda self: None)
            backend.allocate(SHAPE, np.uint8)
        with pytest.raises(doubles.Misuse, match="use after free"):
            backend._cuda.synchronize()
