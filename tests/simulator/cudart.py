"""A stand-in for libcudart. Its functions are real C callbacks.

Time is made up too. Each stream has a clock that its work moves, and each thread a clock for the host, which is what
`time.perf_counter` then reads. Work begins when the stream is free and the host has got that far.
"""

import ctypes
import itertools
import mmap
import types
from ctypes import POINTER, c_float, c_int, c_size_t, c_uint, c_ulonglong, c_void_p

import lockstep
import simulation
from lockstep import host

INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_HANDLE, NOT_READY, CAPTURING, INVALIDATED = (
    1,
    2,
    100,
    400,
    600,
    900,
    901,
)
INSUFFICIENT_DRIVER = 35
OUT = POINTER(c_void_p)
device, pinned, streams, events, graphs = {}, {}, {}, {}, {}
poisoned = set()
_handles = itertools.count(1000)
_library = types.SimpleNamespace()


class Stream:
    def __init__(self):
        self.clock_ms = self.finished_ms = 0.0
        self.captured = None
        self.invalid = self.timed = False
        self.when_done = set()

    def run(self, work, enqueue_ms=0.0):
        """The work cannot end before the host has enqueued the last of it."""
        if self.captured is not None:
            self.captured.append(work)
            return
        begins_ms = max(self.clock_ms, host.clock_ms)
        host.clock_ms += enqueue_ms
        self.clock_ms = max(begins_ms + work(), host.clock_ms)

    def wait_until(self, ms):
        self.finished_ms = max(self.finished_ms, ms)
        lockstep.wait_until(ms)


def load(name):
    if simulation.SETTINGS.get("no_cudart"):
        raise OSError(f"{name}: cannot open shared object file: No such file or directory")
    _library.name = name
    return _library


def exported(*argtypes):
    def register(function):
        def call(*arguments):
            try:
                return simulation.SETTINGS.get("cuda_errors", {}).get(function.__name__) or function(*arguments) or 0
            except KeyError:
                return INVALID_HANDLE

        setattr(_library, function.__name__, ctypes.CFUNCTYPE(c_int, *argtypes)(call))

    return register


def _create(table, out, value):
    out[0] = handle = next(_handles)
    table[handle] = value


def _allocate(table, out, size):
    memory = (ctypes.c_char * size).from_buffer(mmap.mmap(-1, size or 1))  # its pages cost nothing until they are used
    ctypes.memset(memory, 7, min(size, 1 << 20))
    out[0] = ctypes.addressof(memory)
    table[out[0]] = memory


def _destroy(table):
    def destroy(handle):
        if handle:
            del table[handle]

    return destroy


for _name, _table in {
    "Free": device,
    "FreeHost": pinned,
    "StreamDestroy": streams,
    "EventDestroy": events,
    "GraphDestroy": graphs,
    "GraphExecDestroy": graphs,
}.items():
    _function = _destroy(_table)
    _function.__name__ = f"cuda{_name}"
    exported(c_void_p)(_function)
_library.cudaGetErrorString = lambda status: {
    OUT_OF_MEMORY: b"out of memory",
    NO_DEVICE: b"no CUDA-capable device is detected",
}.get(status, b"error")
_library.cudaGetLastError = lambda: 0


@exported(POINTER(c_int))
def cudaGetDeviceCount(out):
    if _library.name in simulation.SETTINGS.get("newer_than_the_driver", ()):
        return INSUFFICIENT_DRIVER
    out[0] = 1


@exported(POINTER(c_int))
def cudaRuntimeGetVersion(out):
    out[0] = simulation.SETTINGS["cuda"]


@exported(POINTER(c_int), c_int, c_int)
def cudaDeviceGetAttribute(out, attribute, _):
    major, minor = simulation.SETTINGS["capability"]
    out[0] = {16: 16, 38: 4 << 20, 75: major, 76: minor}[attribute]


@exported(c_void_p, c_int)
def cudaGetDeviceProperties(out, _):
    ctypes.memmove(out, b"Orin".ljust(1024, b"\0"), 1024)


@exported(OUT, c_size_t)
def cudaMalloc(out, size):
    if size > simulation.SETTINGS.get("largest_allocation", size):
        return OUT_OF_MEMORY
    _allocate(device, out, size)


@exported(OUT, c_size_t, c_uint)
def cudaHostAlloc(out, size, _):
    _allocate(pinned, out, size)


@exported(c_void_p, c_void_p, c_size_t, c_int, c_void_p)
def cudaMemcpyAsync(target, source, size, kind, stream):
    to, of = {1: (device, pinned), 2: (pinned, device), 3: (device, device)}[kind]
    if size > min(len(to[target]), len(of[source])):
        return INVALID_VALUE
    if kind == 3:
        streams[stream].run(lambda: 2 * size / 1e6 / simulation.SETTINGS.get("bandwidth_gbs", 150))
    else:
        ctypes.memmove(target, source, size)
        streams[stream].run(lambda: 0.03 / kind)


@exported(c_void_p, c_int, c_size_t, c_void_p)
def cudaMemsetAsync(target, value, size, stream):
    if size > len(device[target]) or stream not in streams:
        return INVALID_VALUE
    ctypes.memset(target, value, size)
    poisoned.add(target)


@exported(OUT, c_uint)
def cudaStreamCreateWithFlags(out, _):
    _create(streams, out, Stream())


@exported(c_void_p)
def cudaStreamSynchronize(handle):
    stream = streams[handle]
    if stream.captured is not None:
        return CAPTURING
    stream.wait_until(stream.clock_ms)
    while stream.when_done:
        simulation.set_dla(stream.when_done.pop(), "suspended")
    if stream.timed:
        simulation.record("timing")


@exported(OUT, c_uint)
def cudaEventCreateWithFlags(out, _):
    _create(events, out, None)


@exported(c_void_p, c_void_p)
def cudaEventRecord(event, handle):
    stream = streams[handle]
    if event not in events:
        return INVALID_HANDLE
    if not stream.timed:
        stream.timed = True
        simulation.record("timing")
    events[event] = (stream, max(stream.clock_ms, host.clock_ms))


@exported(c_void_p)
def cudaEventQuery(event):
    return NOT_READY if events[event][1] > host.clock_ms else 0


@exported(c_void_p)
def cudaEventSynchronize(event):
    stream, at = events[event]
    stream.wait_until(at)


@exported(POINTER(c_float), c_void_p, c_void_p)
def cudaEventElapsedTime(out, start, end):
    if not (events[start] and events[end]):
        return INVALID_HANDLE
    if events[end][1] > events[end][0].finished_ms:
        return NOT_READY
    out[0] = events[end][1] - events[start][1]


@exported(c_void_p, c_int)
def cudaStreamBeginCapture(handle, _):
    streams[handle].captured = []


@exported(c_void_p, OUT)
def cudaStreamEndCapture(handle, out):
    stream = streams[handle]
    work, invalid, stream.captured, stream.invalid = stream.captured, stream.invalid, None, False
    return INVALIDATED if invalid else _create(graphs, out, work)


@exported(OUT, c_void_p, c_ulonglong)
def cudaGraphInstantiateWithFlags(out, graph, _):
    _create(graphs, out, graphs[graph])


@exported(c_void_p, c_void_p)
def cudaGraphLaunch(graph, stream):
    for work in graphs[graph]:
        streams[stream].run(work, enqueue_ms=0.005)
