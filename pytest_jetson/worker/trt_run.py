"""A loaded engine: its buffers, one inference, and its layer profile."""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import median
from typing import Any, Callable, Mapping

import numpy as np

from .cuda import Buffer, Stream
from .frames import Arrays
from .messages import End, Job
from .plans import built_by
from .protocol import WorkerError
from .trt_api import Api

# Our own table: `trt.nptype` is broken up to 8.5.2 on numpy 1.24.
_TYPES = {"FLOAT": "f4", "HALF": "f2", "INT8": "i1", "INT32": "i4", "INT64": "i8", "BOOL": "?", "UINT8": "u1"}
PROFILE_RUNS = 20


def numpy_type(name: str, dtype: Any) -> np.dtype:
    if dtype.name not in _TYPES:
        raise WorkerError(f"tensor {name!r} is {dtype.name}; inputs and outputs must have a type that numpy has")
    return np.dtype(_TYPES[dtype.name])


@dataclass
class Tensor:
    name: str
    key: str | int  # its name, or its index before TensorRT 8.5
    is_input: bool
    dtype: np.dtype
    shape: tuple[int, ...] = ()
    buffer: Buffer | None = None
    has_allocator: bool = False  # its shape depends on the data

    @property
    def has_shape(self) -> bool:
        return not self.shape or min(self.shape) >= 0


def _buffers(tensors: list[Tensor]) -> list[Buffer]:
    return [tensor.buffer for tensor in tensors if tensor.buffer]


class TrtEngine:
    def __init__(self, api: Api, job: Job, plan: bytes, stream: Stream) -> None:
        """For a job without shapes, it can only tell its `ends`."""
        self.api = api
        self.stream = stream
        self._since = len(api.log)
        self.plan_bytes = len(plan)
        self._is_on_dla = job.dla_core is not None
        api.load_plugins(job.plugins)
        self._runtime = api.create(api.trt.Runtime)
        if job.dla_core is not None:
            # An engine does not remember its core: without this it runs on core 0.
            if job.dla_core >= self._runtime.num_DLA_cores:
                raise WorkerError(f"DLA core {job.dla_core} is not there")
            self._runtime.DLA_core = job.dla_core
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        if self._engine is None:
            raise self._unloadable(plan, is_users=bool(job.engine))
        self._context = self._need(self._engine.create_execution_context(), "the engine gets no context")
        self._quieten_markers()
        self._by_name = hasattr(self._context, "execute_async_v3")
        if self._by_name:
            count = self._engine.num_io_tensors
            self._get_shape, self._set_shape = self._context.get_tensor_shape, self._context.set_input_shape
        else:
            count = self._engine.num_bindings
            self._get_shape, self._set_shape = self._context.get_binding_shape, self._context.set_binding_shape
        self._tensors = [self._describe(index) for index in range(count)]
        self._inputs = [tensor for tensor in self._tensors if tensor.is_input]
        self._outputs = [tensor for tensor in self._tensors if not tensor.is_input]
        self._allocators: list[Any] = []
        self._was_poisoned = False
        if job.shapes:
            self._bind(job.shapes)

    def _unloadable(self, plan: bytes, is_users: bool) -> WorkerError:
        release = built_by(plan)
        ours = self.api.trt.__version__
        what = "the engine does not load"
        if release and not f"{ours}.".startswith(".".join(release.split(".")[:3]) + "."):
            what = f"TensorRT {release} built the engine, and it does not load in {ours}, so build it again"
        failure = self.api.failure(what, self._since)
        return WorkerError(str(failure), key="build.engine") if is_users else failure

    def _need(self, result: Any, what: str) -> Any:
        if result is None or result is False:
            raise self.api.failure(what, self._since)
        return result

    def _quieten_markers(self) -> None:
        """The inspector needs a detailed engine, whose NVTX markers slow every enqueue. 8.4 cannot lower them."""
        verbosity = self.api.trt.ProfilingVerbosity
        if getattr(self._context, "nvtx_verbosity", None) == verbosity.DETAILED:
            self._context.nvtx_verbosity = verbosity.LAYER_NAMES_ONLY

    def _describe(self, index: int) -> Tensor:
        trt = self.api.trt
        engine = self._engine
        if self._by_name:
            name = engine.get_tensor_name(index)
            is_input = engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
            dtype = engine.get_tensor_dtype(name)
            layout = engine.get_tensor_format(name)
            on_host = engine.get_tensor_location(name) == trt.TensorLocation.HOST
        else:
            name = engine.get_binding_name(index)
            is_input = engine.binding_is_input(index)
            dtype = engine.get_binding_dtype(index)
            layout = engine.get_binding_format(index)
            on_host = engine.is_shape_binding(index) and is_input
        if layout != trt.TensorFormat.LINEAR:
            raise WorkerError(f"tensor {name!r} has the layout {layout.name}; build the engine with linear I/O")
        if on_host:
            raise WorkerError(f"tensor {name!r} holds a shape; make it a constant of the model")
        return Tensor(name, name if self._by_name else index, is_input, numpy_type(name, dtype))

    def _end(self, tensor: Tensor) -> End:
        engine = self._engine
        shape = list(engine.get_tensor_shape(tensor.name) if self._by_name else engine.get_binding_shape(tensor.key))
        end = End(tensor.name, tensor.is_input, tensor.dtype.name, shape)
        if tensor.is_input and -1 in shape and self._by_name:
            end.profile = list(map(list, engine.get_tensor_profile_shape(tensor.name, 0)))
        elif tensor.is_input and -1 in shape:
            end.profile = list(map(list, engine.get_profile_shape(0, tensor.key)))
        return end

    def ends(self) -> list[End]:
        return list(map(self._end, self._tensors))

    def _check_takes(self, tensor: Tensor, shape: list[int]) -> None:
        end = self._end(tensor)
        if end.takes(shape):
            return
        low, _, high = end.profile or [end.shape] * 3
        problem = f"the engine was built for {end.span} as {tensor.name!r}, but the variant has {shape}"
        if low and shape and not low[0] <= shape[0] <= high[0]:
            mend = f"write matrix.batch = {high[0]}, or build it for this batch size"
            raise WorkerError(f"{problem}; {mend}", key="matrix.batch")
        raise WorkerError(f"{problem}; write the input's shape as it was built, or build it again", key="inputs")

    def _bind(self, shapes: dict[str, list[int]]) -> None:
        names = [tensor.name for tensor in self._inputs]
        if sorted(names) != sorted(shapes):
            raise WorkerError(f"the engine takes {', '.join(names)}, but the model takes {', '.join(shapes)}")
        for tensor in self._inputs:
            tensor.shape = tuple(self._get_shape(tensor.key))
            self._check_takes(tensor, shapes[tensor.name])
        self._reshape({name: tuple(shape) for name, shape in shapes.items()})

    def _reshape(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        context = self._context
        for tensor in self._inputs:
            shape = shapes[tensor.name]
            if shape != tensor.shape:
                if not self._set_shape(tensor.key, shape):  # `_need` would format the message in every frame
                    what = f"the engine refuses the shape {list(shape)} for {tensor.name!r}"
                    raise self.api.failure(what, self._since)
                tensor.shape = shape
            self._make_room(tensor)
        for tensor in self._outputs:
            if tensor.has_allocator:
                continue
            # Iterating over a Dims ends in a C++ exception, which takes twenty times as long as a slice.
            tensor.shape = tuple(self._get_shape(tensor.key)[:])
            if tensor.has_shape:
                self._make_room(tensor)
            elif tensor.buffer:
                raise self.api.failure(f"these inputs give {tensor.name!r} no shape", self._since)
            elif self._by_name:
                tensor.has_allocator = True
                self._allocators.append(self._allocator(tensor))
                self._need(context.set_output_allocator(tensor.name, self._allocators[-1]), "binding failed")
            else:
                raise WorkerError(f"the shape of {tensor.name!r} depends on the data, which needs TensorRT 8.5")

    def _make_room(self, tensor: Tensor) -> None:
        """An address changes only if it must, since DLA registers it. A buffer doubles, since none is freed."""
        size = math.prod(tensor.shape) * tensor.dtype.itemsize
        if tensor.buffer is None or tensor.buffer.size < size:
            had = tensor.buffer.size if tensor.buffer else 0
            tensor.buffer = Buffer(self.stream, max(size, 2 * had))
            if self._by_name:
                self._need(self._context.set_tensor_address(tensor.name, tensor.buffer.address), "binding failed")
        tensor.buffer.used = size

    def _allocator(self, tensor: Tensor) -> Any:
        """For an output whose shape depends on the data, such as that of NMS."""
        trt = self.api.trt
        stream = self.stream

        def allocate(size: int) -> int:
            if tensor.buffer is None or tensor.buffer.size < size:
                tensor.buffer = Buffer(stream, size)
                tensor.buffer.poison()
            return tensor.buffer.address

        class Allocator(trt.IOutputAllocator):  # type: ignore[misc,name-defined]
            def __init__(self) -> None:
                trt.IOutputAllocator.__init__(self)

            def reallocate_output(self, name: str, memory: Any, size: int, alignment: int) -> int:
                return allocate(size)

            def reallocate_output_async(self, name: str, memory: Any, size: int, alignment: int, on: Any) -> int:
                return allocate(size)

            def notify_shape(self, name: str, shape: Any) -> None:
                tensor.shape = tuple(shape)

        return Allocator()

    @property
    def can_be_captured(self) -> bool:
        return not self._allocators

    @property
    def waits_on_host(self) -> bool:
        """Whether the host is known to take part in mid-inference: it submits to DLA, or learns an output's shape."""
        return self._is_on_dla or bool(self._allocators)

    def enqueue(self) -> None:
        if self._by_name:
            done = self._context.execute_async_v3(self.stream.handle)
        else:
            addresses = [buffer.address for buffer in _buffers(self._tensors)]
            done = self._context.execute_async_v2(addresses, self.stream.handle)
        self._need(done, "inference failed")

    def upload(self) -> None:
        for buffer in _buffers(self._inputs):
            buffer.upload()

    def download(self) -> None:
        for buffer in _buffers(self._outputs):
            buffer.download()

    def feed(self, inputs: Arrays) -> None:
        for tensor in self._inputs:
            if tensor.buffer:
                tensor.buffer.fill(inputs[tensor.name].astype(tensor.dtype, copy=False))  # 8.x has no int64
        self.upload()

    def run_frame(self, launch: Callable[[], None], inputs: Arrays) -> None:
        """From inputs on the host to outputs on the host, as a program that ships does it."""
        self.feed(inputs)
        launch()
        self.download()
        self.stream.synchronize()

    def infer(self, inputs: Arrays, is_timed: bool = False) -> Arrays:
        """At any shapes within the profile.

        The outputs are poisoned first, so that one that is not written cannot pass with old values. Timed calls are
        not judged, so only the first of them pays for that.
        """
        if any(inputs[tensor.name].shape != tensor.shape for tensor in self._inputs):
            self._reshape({name: array.shape for name, array in inputs.items()})
        self.feed(inputs)
        if not (is_timed and self._was_poisoned):
            for buffer in _buffers(self._outputs):
                buffer.poison()
            self._was_poisoned = True
        self.enqueue()
        self.download()
        self.stream.synchronize()
        return {tensor.name: self._read(tensor) for tensor in self._outputs}

    def _read(self, tensor: Tensor) -> np.ndarray:
        if not tensor.has_shape or (tensor.buffer is None and 0 not in tensor.shape):
            raise self.api.failure(f"the engine gave no output {tensor.name!r}", self._since)
        if tensor.buffer is None:
            return np.empty(tensor.shape, tensor.dtype)
        return tensor.buffer.read(tensor.dtype, tensor.shape)

    def inspect(self) -> str | None:
        """The inspector's JSON."""
        inspector = self._engine.create_engine_inspector()
        if not inspector:
            return None
        inspector.execution_context = self._context  # or a dynamic engine's formats read "N/A"
        text: str | None = inspector.get_engine_information(self.api.trt.LayerInformationFormat.JSON)
        return text

    def working_bytes(self) -> int:
        """Activations, and the buffers of inputs and outputs."""
        engine = self._engine
        newer = hasattr(engine, "device_memory_size_v2")
        activations: int = engine.device_memory_size_v2 if newer else engine.device_memory_size
        return activations + sum(buffer.size for buffer in _buffers(self._tensors))

    def profile(self) -> list[tuple[str, float]]:
        """Each layer's median time. The profiler stays attached and slows every run, so this comes after timing."""
        trt = self.api.trt
        runs: list[list[tuple[str, float]]] = []

        class Profiler(trt.IProfiler):  # type: ignore[misc,name-defined]
            def __init__(self) -> None:
                trt.IProfiler.__init__(self)

            def report_layer_time(self, layer_name: str, ms: float) -> None:
                runs[-1].append((layer_name, ms))

        self._context.profiler = self._profiler = Profiler()
        for _ in range(PROFILE_RUNS):
            runs.append([])
            self.enqueue()
            self.stream.synchronize()
        alike = [run for run in runs if len(run) == len(runs[-1])]
        return [(rows[0][0], median(ms for _, ms in rows)) for rows in zip(*alike)]
