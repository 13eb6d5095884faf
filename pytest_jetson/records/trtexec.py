"""trtexec's console output, 7.x to 11.x, read a line at a time."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import Iterable, Iterator

from ..worker.failure_reason import MOST_CHARACTERS, FailureReason, is_error
from .buildlog import BuildLog
from .measurement import Layer
from .trtexec_arguments import Options

_COLOUR = re.compile(r"\x1b(\[[0-9;?]*[A-Za-z]|_[^\x07]*\x07)")
_TAG = re.compile(r"(?:\[TRT\] )?\[([IWEVF])\](?: \[TRT\])? ?")
_STAMP = re.compile(r"^(?:[>\s]*\[?[\dTZ/:.+-]{8,}(?: [\d:.]{8,})?\]?\s+|>+\s*)")
_BANNER = re.compile(r"&&&& (RUNNING|PASSED|FAILED) TensorRT\S*(?: \[TensorRT v(\d{4,6})\])?[^#]*(?:# (.*))?")
_OPTION = re.compile(r"(?:^|\s)(--\w+(?:=.*?)?)(?=\s+--|\s*$)")  # a banner has lost the quotes around spaces
_NUMBER = r"(\d{1,12}(?:\.\d+)?(?:e[-+]?\d{1,2})?)"
_STATISTIC = re.compile(rf"(median|percentile\(99%\)) = {_NUMBER} ms")
_METRICS = {
    "Latency": "latency",
    "Host Latency": "latency",
    "GPU Compute Time": "compute",
    "GPU Compute": "compute",
    "Enqueue Time": "enqueue",
    "H2D Latency": "h2d",
    "D2H Latency": "d2h",
}
_FACTS = {
    "TensorRT version",
    "Selected Device",
    "Compute Capability",
    "SMs",
    "Application Memory Clock Rate",
    "Precision",
    "Sparsity",
    "DLACore",
    "Data transfers",
    "Spin-wait",
    "CUDA Graph",
}
_SENTENCES = {
    "build_s": re.compile(rf"Engine built in {_NUMBER} sec"),
    "engine_mb": re.compile(rf"Created engine with size: {_NUMBER} MiB"),
    "queries": re.compile(r"Timing trace has (\d{1,12}) queries"),
    "batch": re.compile(r"(?:Created input|Input) binding for .* with dimensions (\d{1,9})x"),
}
_FOLDERS = re.compile(r"(?<![\w\"'\[])/(?:home|Users|root|tmp|mnt|opt|data)/(?:[^\s/]+/)*")
_VERBOSE_WORTH_READING = ("Layer", "Sparsity")


@dataclass
class TrtexecRun:
    """What one run's text says, and no more."""

    file: str = ""
    command: str | None = None
    banner: str | None = None
    passed: bool | None = None
    failure: FailureReason = field(default_factory=FailureReason)
    errors: dict[str, None] = field(default_factory=dict)  # each distinct one, in order, also if it passed
    facts: dict[str, str] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)  # "qps", "compute median", "compute p99", ...
    profile: list[Layer] = field(default_factory=list)
    inspected: list[Layer] = field(default_factory=list)
    trace: list[dict[str, float]] = field(default_factory=list)
    log: BuildLog = field(default_factory=BuildLog)
    notes: list[str] = field(default_factory=list)
    built_with: Options | None = None  # the options of the run that saved the engine it loads
    model_path: str = ""  # without its ending
    model: str = ""  # what tells its model from the others in the same log

    @property
    def error(self) -> str | None:
        return self.failure.text

    @property
    def options(self) -> Options:
        own = Options.read(_OPTION.findall(self.command or ""))
        return own.after(self.built_with) if self.built_with else own

    @property
    def version(self) -> str | None:
        stated = self.facts.get("TensorRT version", "")
        if re.fullmatch(r"\d{1,3}(\.\d{1,4})+", stated):
            return stated
        digits = self.banner or (stated if re.fullmatch(r"[0-9]{4}", stated) else None)
        if not digits:
            return None
        parts = (digits[0], digits[1], digits[2:]) if len(digits) == 4 else (digits[:-4], digits[-4:-2], digits[-2:])
        return ".".join(str(int(part)) for part in parts)

    @property
    def dla_core(self) -> int | None:
        core = self.options.get("useDLACore") or self.facts.get("DLACore", "")
        return int(core) if re.fullmatch(r"[0-9]", core) else None

    @property
    def is_empty(self) -> bool:
        told = self.command or self.figures or self.profile or self.inspected or self.trace or self.facts
        return not (told or self.passed is not None or self.log.richness)


def without_folders(error: str) -> str:
    """What is stored holds no paths."""
    return _FOLDERS.sub("", error)


def _number(text: str) -> float | None:
    value = float(text) if re.fullmatch(_NUMBER, text) else math.nan
    return value if value < 1e12 else None


class _Reader:
    def __init__(self) -> None:
        self.run = TrtexecRun()
        self.finished: list[TrtexecRun] = []
        self._heading: str | None = None  # 7.x prints a metric's name, then a line for each statistic
        self._columns: tuple[bool, int] | None = None  # of a profile: whether names come first; how many numbers

    def finish(self) -> None:
        """Errors outside any run, such as a crash on exit, go to the run before them, or else to the first."""
        run = self.run
        self.run = TrtexecRun()
        if not run.is_empty:
            self.finished.append(run)
        elif self.finished:
            self.finished[-1].errors.update(run.errors)
        else:
            self.run.errors = run.errors
        self._heading = None
        self._columns = None

    def line(self, text: str) -> None:
        if "[V]" in text[:200] and not any(word in text for word in _VERBOSE_WORTH_READING):
            return
        text = _COLOUR.sub("", text) if "\x1b" in text else text
        text = text.replace("\u00a0", " ").rstrip()
        banner = _BANNER.search(text) if "&&&&" in text else None
        if banner:
            self._banner(*banner.groups())
            return
        tag = _TAG.search(text, 0, 200)
        severity, message = (tag[1], text[tag.end() :]) if tag else (None, _STAMP.sub("", text))
        message = message.strip()
        if not message:
            return
        if is_error(severity, message):
            self.run.errors[message[:MOST_CHARACTERS]] = None
        self.run.log.feed(severity, without_folders(message) if severity == "E" else message)
        self.run.failure.feed(severity, message)
        if severity in ("I", None) and not self._profile_row(message):
            self._information(message)

    def _banner(self, state: str, version: str | None, command: str | None) -> None:
        if state == "RUNNING":
            self.finish()
        self.run.banner = version or self.run.banner
        self.run.command = self.run.command or command
        if state != "RUNNING":
            self.run.passed = state == "PASSED"
            self.finish()

    def _profile_row(self, message: str) -> bool:
        if "Layer" in message and re.search(r"Time ?\(ms\)", message):
            if self.run.profile:
                self.finish()
            self._columns = (message.startswith("Layer"), 4 if "Median" in message else 3)
            return True
        if self._columns is None:
            return False
        name_first, count = self._columns
        cells = message.rsplit(None, count) if name_first else message.split(None, count)
        name = cells.pop(0 if name_first else -1)
        numbers = [_number(cell) for cell in cells]
        if len(numbers) != count or None in numbers:
            return False
        if name == "Total":
            self._columns = None
        else:
            self.run.profile.append(Layer(name, numbers[1]))
        return True

    def _figure(self, name: str, text: str) -> None:
        value = _number(text)
        if value is not None:
            if name in self.run.figures and name != "batch":  # pasted summaries, one after another
                self.finish()
            self.run.figures.setdefault(name, value)

    def _information(self, message: str) -> None:
        label, _, rest = message.partition(":")
        rest = rest.strip()
        if label in _FACTS and rest and "::=" not in rest:  # that is the help text
            self.run.facts.setdefault(label, rest[:200])
        elif label in _METRICS:
            self._heading = None if rest else _METRICS[label]
            for statistic, value in _STATISTIC.findall(rest):
                self._figure(f"{_METRICS[label]} {'median' if statistic == 'median' else 'p99'}", value)
        elif label.lower() == "throughput" and rest.endswith(" qps"):
            self._figure("qps", rest[: -len(" qps")].strip())
        elif self._heading and " ms" in rest and (label == "median" or (label == "percentile" and "at 99%" in rest)):
            self._figure(f"{self._heading} {'median' if label == 'median' else 'p99'}", rest.split()[0])
        else:
            for name, pattern in _SENTENCES.items():
                match = pattern.match(message)
                if match:
                    self._figure(name, match[1])


def read_log(lines: Iterable[str]) -> Iterator[TrtexecRun]:
    reader = _Reader()
    for line in lines:
        reader.line(line)
    reader.finish()
    return iter(reader.finished)
