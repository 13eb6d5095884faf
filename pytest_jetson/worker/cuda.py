"""The CUDA runtime through ctypes: neither cuda-python nor PyCUDA installs cleanly on every JetPack."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import glob
import sys
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_ulonglong, c_void_p
from typing import Any, Callable, Iterator

import numpy as np

from .protocol import WorkerError

_OUT = POINTER(c_void_p)
_SIGNATURES: dict[str, list[Any]] = {
    "cudaGetDeviceCount": [POINTER(c_int)],
    "cudaRuntimeGetVersion": [POINTER(c_int)],
    "cudaDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cudaGetDeviceProperties": [c_void_p, c_int],
    "cudaMemGetInfo": [POINTER(c_size_t), POINTER(c_size_t)],
    "cudaMalloc": [_OUT, c_size_t],
    "cudaFree": [c_void_p],
    "cudaHostAlloc": [_OUT, c_size_t, c_uint],
    "cudaFreeHost": [c_void_p],
    "cudaMemcpyAsync": [c_void_p, c_void_p, c_size_t, c_int, c_void_p],
    "cudaMemsetAsync": [c_void_p, c_int, c_size_t, c_void_p],
    "cudaStreamCreateWithFlags": [_OUT, c_uint],
    "cudaStreamSynchronize": [c_void_p],
    "cudaStreamDestroy": [c_void_p],
    "cudaEventCreateWithFlags": [_OUT, c_uint],
    "cudaEventRecord": [c_void_p, c_void_p],
    "cudaEventQuery": [c_void_p],
    "cudaEventSynchronize": [c_void_p],
    "cudaEventElapsedTime": [POINTER(c_float), c_void_p, c_void_p],
    "cudaEventDestroy": [c_void_p],
    "cudaStreamBeginCapture": [c_void_p, c_int],
    "cudaStreamEndCapture": [c_void_p, _OUT],
    "cudaGraphInstantiateWithFlags": [_OUT, c_void_p, c_ulonglong],
    "cudaGraphLaunch": [c_void_p, c_void_p],
    "cudaGraphDestroy": [c_void_p],
    "cudaGraphExecDestroy": [c_void_p],
}
_SM_COUNT = 16
_L2_BYTES = 38
_MAJOR = 75
_MINOR = 76
_TO_DEVICE = 1
_TO_HOST = 2
_WITHIN_DEVICE = 3
_NOT_READY = 600
_NON_BLOCKING = _THREAD_LOCAL = 1
POISON = 0xFF  # NaN in every float type


def _library_names() -> list[str]:
    """By the loader's normal search first, then where JetPack and pip put the library."""
    names = ["libcudart.so", "libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"]
    folders = ["/usr/local/cuda/lib64", "/usr/local/cuda-*/lib64"]
    folders += [f"{glob.escape(entry)}/nvidia/*/lib" for entry in sys.path if entry]
    return names + [path for folder in folders for path in sorted(glob.glob(f"{folder}/libcudart.so*"))]


class Cuda:
    def __init__(self) -> None:
        """Takes the first library that finds a GPU. One that is newer than the driver loads, and then finds none."""
        failures = []
        for name in _library_names():
            try:
                self._open(name)
                return
            except OSError as error:
                failures.append(f"CUDA does not load: {error}")
            except WorkerError as error:
                failures.append(str(error))
        raise WorkerError(next((failure for failure in failures if "No such file" not in failure), failures[0]))

    def _open(self, name: str) -> None:
        self._library = ctypes.CDLL(name)
        self._library.cudaGetErrorString.restype = c_char_p
        self._functions: dict[str, Any] = {}
        if not self._integer("cudaGetDeviceCount"):
            raise WorkerError("CUDA finds no GPU")

    def call(self, name: str, *arguments: Any, allowed: int = 0) -> int:
        """Returns the status, which is 0 or the allowed one."""
        if name not in self._functions:
            self._functions[name] = getattr(self._library, name)
            self._functions[name].argtypes = _SIGNATURES[name]
        status: int = self._functions[name](*arguments)
        if status:
            self._library.cudaGetLastError()  # or TensorRT would find it, and blame its own next call
        if status not in (0, allowed):
            reason = self._library.cudaGetErrorString(status).decode(errors="replace")
            raise WorkerError(f"{name} failed with CUDA error {status}: {reason}")
        return status

    def create(self, name: str, *arguments: Any) -> int:
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle.value or 0

    def _integer(self, name: str, *arguments: Any) -> int:
        value = c_int()
        self.call(name, byref(value), *arguments)
        return value.value

    def facts(self) -> dict[str, Any]:
        properties = ctypes.create_string_buffer(8192)  # its layout varies, but the name comes first
        self.call("cudaGetDeviceProperties", properties, 0)
        version = self._integer("cudaRuntimeGetVersion")
        major, minor, count = (self._integer("cudaDeviceGetAttribute", a, 0) for a in (_MAJOR, _MINOR, _SM_COUNT))
        return {
            "cuda": f"{version // 1000}.{version % 1000 // 10}",
            "gpu": properties.value.decode(errors="replace"),
            "compute_capability": float(f"{major}.{minor}"),
            "sm_count": count,
        }

    def l2_bytes(self) -> int:
        return self._integer("cudaDeviceGetAttribute", _L2_BYTES, 0)

    def free_bytes(self) -> int:
        free = c_size_t()
        total = c_size_t()
        self.call("cudaMemGetInfo", byref(free), byref(total))
        return free.value


class Stream(contextlib.ExitStack):
    """A stream of our own. It owns its buffers, events and graphs, and frees them when it is closed."""

    def __init__(self, cuda: Cuda) -> None:
        super().__init__()
        self.cuda = cuda
        self.handle = self.own("cudaStreamDestroy", cuda.create("cudaStreamCreateWithFlags", _NON_BLOCKING))

    def own(self, destructor: str, handle: int) -> int:
        self.callback(self.cuda.call, destructor, handle)
        return handle

    def synchronize(self) -> None:
        self.cuda.call("cudaStreamSynchronize", self.handle)

    def allocate(self, size: int) -> int:
        return self.own("cudaFree", self.cuda.create("cudaMalloc", size))

    def copy(self, target: int, source: int, size: int) -> None:
        self.cuda.call("cudaMemcpyAsync", target, source, size, _WITHIN_DEVICE, self.handle)

    def event(self) -> int:
        return self.own("cudaEventDestroy", self.cuda.create("cudaEventCreateWithFlags", 0))

    def record(self, event: int) -> None:
        self.cuda.call("cudaEventRecord", event, self.handle)

    def has_reached(self, event: int) -> bool:
        return self.cuda.call("cudaEventQuery", event, allowed=_NOT_READY) != _NOT_READY

    def elapsed_ms(self, start: int, end: int) -> float:
        """Waits for `end`."""
        elapsed = c_float()
        self.cuda.call("cudaEventSynchronize", end)
        self.cuda.call("cudaEventElapsedTime", byref(elapsed), start, end)
        return elapsed.value

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None] | None:
        """A function that launches the work as a CUDA graph; None if it cannot be captured."""
        enqueue()  # the first run allocates, which a capture forbids
        self.synchronize()
        graph = c_void_p()
        self.cuda.call("cudaStreamBeginCapture", self.handle, _THREAD_LOCAL)
        try:
            try:
                enqueue()
            finally:
                self.cuda.call("cudaStreamEndCapture", self.handle, byref(graph))
                self.own("cudaGraphDestroy", graph.value or 0)
            runnable = self.cuda.create("cudaGraphInstantiateWithFlags", graph, 0)
        except WorkerError as error:
            print(f"no CUDA graph: {error}", file=sys.stderr)
            return None
        self.own("cudaGraphExecDestroy", runnable)

        def launch() -> None:
            self.cuda.call("cudaGraphLaunch", runnable, self.handle)

        return launch


class Buffer:
    """Device memory with a pinned twin on the host. Mapped memory would change the compute time itself."""

    def __init__(self, stream: Stream, size: int) -> None:
        self.stream, self.size = stream, max(size, 1)  # an empty tensor needs an address too
        self.used = size  # how much of it is copied
        self.address = stream.allocate(self.size)
        self._host = stream.own("cudaFreeHost", stream.cuda.create("cudaHostAlloc", self.size, 0))
        self._bytes: np.ndarray = np.ctypeslib.as_array((ctypes.c_uint8 * self.size).from_address(self._host))

    def fill(self, array: np.ndarray) -> None:
        """numpy lets other threads run while it copies a large array."""
        if array.nbytes > self.size:
            raise WorkerError(f"an input of {array.nbytes} bytes does not fit its buffer of {self.size}")
        np.ndarray(array.shape, array.dtype, self._bytes)[...] = array

    def read(self, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        return np.ndarray(shape, dtype, self._bytes).copy()

    def upload(self) -> None:
        self.stream.cuda.call("cudaMemcpyAsync", self.address, self._host, self.used, _TO_DEVICE, self.stream.handle)

    def download(self) -> None:
        self.stream.cuda.call("cudaMemcpyAsync", self._host, self.address, self.used, _TO_HOST, self.stream.handle)

    def poison(self) -> None:
        self.stream.cuda.call("cudaMemsetAsync", self.address, POISON, self.used, self.stream.handle)


@functools.lru_cache(maxsize=None)
def _nvtx() -> ctypes.CDLL | None:
    for library in ("libnvToolsExt.so.1", "libnvtx3interop.so.1"):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(library)
    return None


@contextlib.contextmanager
def phase(name: str) -> Iterator[None]:
    """Mark a phase for Nsight Systems, where NVTX is installed."""
    nvtx = _nvtx()
    if nvtx:
        nvtx.nvtxRangePushA(name.encode())
    try:
        yield
    finally:
        if nvtx:
            nvtx.nvtxRangePop()
