"""Numba, cuda.core and RMM behind one interface, for the programs that the tests run."""

import importlib

import numpy as np

MIB = 1 << 20
GIB = 1 << 30


class Numba:
    title = "Numba"

    def __init__(self):
        self.cuda = importlib.import_module("numba.cuda")
        self.out_of_memory = self.cuda.cudadrv.driver.CudaAPIError

    def use_gpu(self, index):
        self.cuda.select_device(index)

    def stream(self):
        return self.cuda.stream()

    def empty(self, size, stream=None):
        return self.cuda.device_array(size, np.uint8, stream=stream or 0)

    def address(self, array):
        return array.__cuda_array_interface__["data"][0]

    def upload(self, values):
        return self.cuda.to_device(values)

    def download(self, array):
        return array.copy_to_host()


class CudaCore:
    title = "cuda.core"

    def __init__(self):
        self.core = importlib.import_module("cuda.core")
        self.out_of_memory = importlib.import_module("cuda.core._utils.cuda_utils").CUDAError
        self._index = 0

    def use_gpu(self, index):
        self._index = index

    def device(self):
        device = self.core.Device(self._index)
        device.set_current()
        return device

    def stream(self):
        return self.device().create_stream()

    def empty(self, size, stream=None):
        device = self.device()
        return device.allocate(size, stream=stream or device.default_stream)

    def address(self, buffer):
        return int(buffer.handle)

    def _copy(self, target, source):
        stream = self.device().default_stream
        target.copy_from(source, stream=stream)
        stream.sync()

    def upload(self, values):
        buffer = self.empty(values.size)
        self._copy(buffer, self.core.Buffer.from_handle(values.ctypes.data, values.size))
        return buffer

    def download(self, buffer):
        values = np.empty(buffer.size, np.uint8)
        self._copy(self.core.Buffer.from_handle(values.ctypes.data, values.size), buffer)
        return values


class Rmm:
    title = "RMM"
    out_of_memory = MemoryError

    def __init__(self):
        self.rmm = importlib.import_module("rmm")
        self._streams = importlib.import_module("rmm.pylibrmm.stream")

    def use_gpu(self, index):
        self.rmm._cuda.gpu.setDevice(index)

    def stream(self):
        return self._streams.Stream()

    def empty(self, size, stream=None):
        return self.rmm.DeviceBuffer(size=size, stream=stream or self._streams.DEFAULT_STREAM)

    def address(self, buffer):
        return buffer.ptr

    def upload(self, values):
        return self.rmm.DeviceBuffer.to_device(values)

    def download(self, buffer):
        return buffer.copy_to_host()


LIBRARIES = {"numba": Numba, "cuda-core": CudaCore, "rmm": Rmm}


def handle(stream):
    return int(stream.__cuda_stream__()[1])
