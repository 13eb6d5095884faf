"""The stand-in engine's insides: outputs from ONNX Runtime, planted faults, and made-up times."""

import base64
import ctypes
import random
import threading
import time

import cudart
import numpy as np
import simulation
from lockstep import host
from simulation import SETTINGS

CONTEXT_KB = 200_000
DLA_AWAKE_MS = 500  # after its last task
_side_by_side = {}  # the processor that each thread keeps busy
_busy_until_ms = {}  # in a workload, by processor


def _plant(fault, value):
    value = value.copy()
    if fault == "every other":
        value.reshape(-1)[1::2] = 0.5
    elif fault == "first slot only":
        value[1:] = value[0]
    elif fault == "small values":
        value[np.abs(value) <= 1] = 0
    elif isinstance(fault, float):
        value *= 1 + fault * np.resize([1, -1], value.shape).astype(value.dtype)
    return value


def _off_by_a_bit(value):
    """Kernels that are free to round do not agree with ONNX Runtime to the last bit. Whole numbers are exact."""
    if value.dtype != np.float32:
        return value
    return np.where(value == np.rint(value), value, np.nextafter(value, np.float32(np.inf)))


class Execution:
    def __init__(self, plan, core, read, version):
        self.plan, self.read, self.version = plan, read, version
        self.core = core if any(layer["type"] == "DLA" for layer in plan["layers"]) else None
        self.io = {io["name"]: io for io in plan["io"]}
        self.shapes = {name: io["shape"] for name, io in self.io.items() if io["input"]}
        self.addresses, self.allocators = {}, {}
        self.runtime, self.runs, self.computed = None, 0, 0
        self.alone_ms = sum(layer["ms"] for layer in plan["layers"])
        self.host, self.host_pace = random.Random(0), 1
        self.has_detailed_markers = plan["detailed"]
        self.last_used_ms = None
        self.is_looked_at = False
        simulation.hold_for_the_gpu(CONTEXT_KB)

    def compute(self, inputs):
        import onnxruntime

        if not self.runtime:
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.intra_op_num_threads = 1
            model = self.plan.get("model_path") or base64.b64decode(self.plan["model"])
            self.runtime = onnxruntime.InferenceSession(model, options)
        return dict(zip((output.name for output in self.runtime.get_outputs()), self.runtime.run(None, inputs)))

    def shape(self, name):
        shape = self.shapes.get(name, self.io[name]["shape"])
        if name in self.shapes or -1 not in shape or not self.plan["profile"]:
            return tuple(shape)  # without dynamic inputs, a -1 depends on the data
        return self.compute(
            {n: np.zeros(s, self.io[n].get("computed_as", self.io[n]["dtype"])) for n, s in self.shapes.items()}
        )[name].shape

    def write_outputs(self):
        outputs = self.compute({n: self.read(self.addresses[n], self.io[n], shape) for n, shape in self.shapes.items()})
        fault = SETTINGS.get("dla_outputs" if self.core is not None else "gpu_outputs")
        self.computed += 1
        for name, value in outputs.items():
            if "TF32" in self.plan["flags"]:
                value = _off_by_a_bit(value)
            value = _plant(
                fault, value.astype("int32" if value.dtype == np.int64 and self.version < (10,) else value.dtype)
            )
            if "computed_as" in self.io[name]:
                value = value.astype(self.io[name]["dtype"])
            if fault == "NaN in the third" and self.computed == 3:
                value.flat[1] = np.nan
            allocator, address = self.allocators.get(name), self.addresses.get(name)
            if allocator:
                request = (name, 0, value.nbytes, 256)
                address = (
                    allocator.reallocate_output_async(*request, 0)
                    if self.version >= (10,)
                    else allocator.reallocate_output(*request)
                )
                allocator.notify_shape(name, value.shape)
            assert value.nbytes <= len(cudart.device[address])
            if fault != "unwritten" and (fault != "written once" or self.computed == 1):
                ctypes.memmove(address, value.tobytes(), value.nbytes)

    def milliseconds(self):
        """Slow at first, as after idling, and with a little jitter."""
        self.runs += 1
        waking_ms = self.waking_ms()
        if host.began_ms is not None:
            return waking_ms + self.frame_ms((host.clock_ms - host.began_ms) / 1000)
        if threading.current_thread() is not threading.main_thread():
            _side_by_side[threading.get_ident()] = self.core
        sharing = list(_side_by_side.values()).count(self.core) if threading.get_ident() in _side_by_side else 1
        ramp = 1 + max(0, 1 - self.runs / SETTINGS.get("ramp_runs", 1))
        stall = SETTINGS.get("stall_factor", 1) if self.runs % 20 == 0 else 1
        return self.alone_ms * self.board_factor * sharing * ramp * stall * (1 + self.runs % 7 / 5000)

    def waking_ms(self):
        """A DLA core that was left idle boots its firmware again."""
        is_asleep = self.last_used_ms is None or host.clock_ms - self.last_used_ms > DLA_AWAKE_MS
        self.last_used_ms = host.clock_ms
        return SETTINGS.get("dla_wake_ms", 0) if is_asleep and self.core is not None else 0

    def frame_ms(self, at_s):
        """In a workload a processor serves one frame after another, and the settings can plant heat and a stall."""
        ms = self.alone_ms * self.board_factor
        heat = SETTINGS.get("throttle")
        if heat and at_s > heat["after_s"]:
            simulation.throttle(heat["factor"])
            ms *= heat["factor"]
        stall = SETTINGS.get("stall")
        if stall and at_s > stall["after_s"]:
            ms += SETTINGS.pop("stall")["ms"]
        _busy_until_ms[self.core] = max(_busy_until_ms.get(self.core, 0), host.clock_ms) + ms
        return _busy_until_ms[self.core] - host.clock_ms

    @property
    def board_factor(self):
        return SETTINGS.get("board_factor", 1) / (1 - simulation.neighbours_share())

    def enqueue_ms(self):
        """With `host_jitter`, it differs from call to call, and from process to process."""
        jitter = SETTINGS.get("host_jitter", 0)
        if jitter and not self.runs:
            simulation.record("host")
            self.host = random.Random(simulation.count("host"))
            self.host_pace = 1 + self.host.uniform(-jitter, jitter)
        markers_ms = SETTINGS.get("marker_ms", 0) if self.has_detailed_markers else 0
        pace = self.host_pace * (1 + self.host.uniform(-jitter, jitter))
        return markers_ms + SETTINGS.get("enqueue_ms", 0.005) * pace

    def enqueue(self, handle, profiler):
        """Returns the error to log, if any."""
        stream = cudart.streams[handle]
        if any(name not in self.addresses and name not in self.allocators for name in self.io):
            return "Error Code 3: API Usage Error (an address is not set)"
        if stream.captured is not None and (self.core is not None or SETTINGS.get("no_capture")):
            stream.invalid = True
            return "Error Code 1: Cuda Runtime (operation not permitted when stream is capturing)"
        if not self.runs and SETTINGS.get("hang_in_timing") and stream.timed:
            simulation.record("hang")
            time.sleep(600)
        if self.core is not None and self.core not in stream.when_done:
            simulation.set_dla(self.core, "active")
            stream.when_done.add(self.core)
        # Computing is slow, so it is done only when somebody looks: once the outputs have been poisoned.
        self.is_looked_at |= bool(cudart.poisoned)
        if self.is_looked_at or (self.allocators and not self.runs):
            self.write_outputs()
            cudart.poisoned.clear()
        if SETTINGS.get("leak_kb"):
            simulation.hold_for_the_gpu(CONTEXT_KB + SETTINGS["leak_kb"] * self.runs)
        if SETTINGS.get("enqueue_waits"):  # as before a layer whose size depends on the data
            stream.wait_until(stream.clock_ms)
        stream.run(self.milliseconds, self.enqueue_ms())
        for layer in self.plan["layers"] if profiler else ():
            if layer["type"] == "DLA" and self.version < (8, 5):
                profiler.report_layer_time(layer["name"], 0.01)
                profiler.report_layer_time("output from nvm", layer["ms"] - 0.01)
            else:
                profiler.report_layer_time(layer["name"], layer["ms"] * self.board_factor)
        return None
