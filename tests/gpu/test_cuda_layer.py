"""Memory, streams, CUDA graphs and other libraries' arrays, on a real GPU."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from runtime.backends.cuda import arrays, driver
from runtime.backends.cuda.device import Device, DeviceBuffer
from runtime.backends.cuda.replay import Replay
from runtime.errors import DeviceError
from tests.runtime.backends.helpers import SHAPE, Inverter, noise
from tests.toy_engine import toy_engine

pytestmark = pytest.mark.gpu
torch = pytest.importorskip("torch")

FULL_HD = (1, 1080, 1920, 3)
BUSY_CYCLES = 200_000_000  # about a tenth of a second


class OnlyDLPack:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def test_the_gpu_is_described_as_torch_sees_it(gpu):
    assert gpu.name == torch.cuda.get_device_name(0)
    assert gpu.target == "sm{}{}".format(*torch.cuda.get_device_capability(0))


@pytest.mark.parametrize(("shape", "in_flight"), [(SHAPE, 0), (SHAPE, 40), (FULL_HD, 1), (FULL_HD, 6)])
def test_overlapped_frames_come_back_as_themselves(backend, shape, in_flight):
    Inverter(backend, shape).check_overlapped(45, in_flight)


def test_the_host_does_not_wait_for_a_busy_gpu(backend):
    inverter = Inverter(backend)
    for fetch in [inverter.start(noise(seed)) for seed in range(4)]:
        fetch()
    compute = torch.cuda.ExternalStream(backend._cuda.compute)
    with torch.cuda.stream(compute):
        torch.cuda._sleep(5 * BUSY_CYCLES)
    first, second = inverter.start(noise(1)), inverter.start(noise(2))
    assert not compute.query()
    np.testing.assert_array_equal([first(), second()], [255 - noise(1), 255 - noise(2)])


@pytest.mark.parametrize("recordable", [True, False])
def test_work_is_replayed_if_it_can_be_recorded(gpu, recordable):
    queued = []

    def enqueue():
        queued.append(1)
        driver.call("cuMemsetD8Async", buffer.pointer, 7, 4, device.compute)
        if not recordable:
            driver.call("cuStreamSynchronize", device.compute)

    with closing(Device(gpu)) as device, device.current():
        buffer, replay, result = DeviceBuffer(device, (4,)), Replay(device, enqueue), np.zeros(4, np.uint8)
        for _ in range(5):
            driver.call("cuMemsetD8Async", buffer.pointer, 0, 4, device.compute)
            replay()
            device.synchronize()
            driver.call("cuMemcpyDtoH", result, buffer.pointer, 4)
            assert result.tolist() == [7] * 4
    assert len(queued) == (2 if recordable else 6)


def test_any_thread_may_run_it_and_keeps_its_own_context(backend):
    def work(inverter):
        inverter.check_overlapped(4, 1)
        return int(driver.call("cuCtxGetCurrent"))

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work, Inverter(backend)).result() == 0


def test_closing_frees_the_gpus_memory(open_gpu):
    backend = open_gpu(toy_engine())
    buffer = backend.allocate((1 << 30,), np.uint8)
    free = torch.cuda.mem_get_info()[0]
    backend.close()
    assert torch.cuda.mem_get_info()[0] - free >= buffer.nbytes


def test_running_out_of_memory_is_survived(backend, gpu):
    with pytest.raises(DeviceError, match="OUT_OF_MEMORY"):
        backend.allocate((2 * gpu.memory,), np.uint8)
    Inverter(backend).check_overlapped(3, 1)


@pytest.mark.parametrize("side_stream", [False, True])
@pytest.mark.parametrize("wrap", [lambda tensor: tensor, OnlyDLPack], ids=["tensor", "dlpack"])
def test_torch_tensors_are_ordered_with_their_stream(backend, wrap, side_stream):
    inverter, frame = Inverter(backend), torch.from_numpy(noise(0)).cuda()
    inverter.check_overlapped(3, 0)
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        tensor = torch.zeros_like(frame)
        torch.cuda._sleep(BUSY_CYCLES)
        tensor.copy_(frame)
        assert arrays.is_device_array(wrap(tensor))
        assert arrays.describe(wrap(tensor)) == (SHAPE, np.uint8)
        backend.write(inverter.source, wrap(tensor))
        tensor.zero_()
        inverter.run()
        result = backend.read_like(inverter.result, tensor)
        assert result.is_cuda
        np.testing.assert_array_equal(result.cpu(), 255 - noise(0))


def test_a_strided_tensor_is_packed(backend):
    inverter, planes = Inverter(backend), torch.from_numpy(noise(0, (1, 3, 24, 32))).cuda()
    np.testing.assert_array_equal(inverter.start(planes.permute(0, 2, 3, 1))(), 255 - planes.cpu().permute(0, 2, 3, 1))
    assert not arrays.is_device_array(planes.cpu())


@pytest.mark.parametrize("side_stream", [False, True])
def test_cupy_arrays_are_ordered_with_their_stream(backend, side_stream):
    cupy = pytest.importorskip("cupy")
    inverter = Inverter(backend)
    with cupy.cuda.Stream(non_blocking=True) if side_stream else cupy.cuda.Stream.null as stream:
        frame, array = cupy.asarray(noise(0)), cupy.zeros(SHAPE, np.uint8)
        array[..., ::-1].copy()  # compiles its kernel now
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr) if side_stream else None):
            torch.cuda._sleep(BUSY_CYCLES)
        array[...] = frame
        backend.write(inverter.source, array[..., ::-1])
        inverter.run()
        result = backend.read_like(inverter.result, array)
        assert isinstance(result, cupy.ndarray)
        np.testing.assert_array_equal(result.get(), 255 - noise(0)[..., ::-1])


def test_pycuda_arrays_work_from_a_context_of_their_own(backend):
    pycuda, gpuarray = pytest.importorskip("pycuda.driver"), pytest.importorskip("pycuda.gpuarray")
    pycuda.init()
    context = pycuda.Device(0).make_context()
    try:
        inverter, array = Inverter(backend), gpuarray.to_gpu(noise(0))
        inverter.start(array)
        np.testing.assert_array_equal(backend.read_like(inverter.result, array).get(), 255 - noise(0))
    finally:
        context.pop()
