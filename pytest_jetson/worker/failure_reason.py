"""Which of a log's errors says why a build failed. TensorRT also logs errors that it recovers from, and echoes."""

from __future__ import annotations

import enum
import re

MOST_CHARACTERS = 400
_NODE = re.compile(r"While parsing node number (\d+) \[(\S+?)(?: -> [^\]]*)?\]")
_ECHOES = re.compile(
    r"--- (Begin|End) node ---|While parsing node|Failed to parse (onnx|ONNX)|Parsing model failed"
    r"|Engine set ?up failed"
    r"|(Building engine|Engine creation|Network And Config setup) failed|Failed to create engine"
    r"|Engine could not be created|Assertion \w*[eE]ngine != nullptr failed|terminate called|Aborted|core dumped"
)
# TensorRT 8.5 logs these two for every timing cache that it is given, and then uses the cache.
ABOUT_THE_TIMING_CACHE = re.compile(r"myelinCache\.h::deserializeFromBuffer|The timing cache will not be used")
_RECOVERABLE = re.compile(
    r"Skipping tactic|Tactic Device request|Requested amount of GPU memory|HybridGlobWriter|OutOfMemory"
)
# What a process that dies, the C++ runtime, the loader and the older parsers print without a severity.
_UNTAGGED = re.compile(
    r"Assertion .*failed|Assertion failed|^what\(\):|^ERROR:|Segmentation fault|Bus error|Illegal instruction"
    r"|\bKilled\b|Cuda (failure|error)|error while loading shared libraries|symbol lookup error"
    r"|^\[libprotobuf (ERROR|FATAL)|terminate called|\bAborted\b|^While parsing node"
    r"|double free|corrupted |^Could not open file"
)
_NO_KERNEL = "Could not find any implementation"
_SKIPPED = re.compile(r"Skipping tactic .*?due to (?:exception )?(.{1,150})")
_SOURCE_LINE = re.compile(r"^(?:\w+\.cpp:\d+: )?ERROR: \S+ In function (\w+):$")


def is_error(severity: str | None, message: str) -> bool:
    return severity in ("E", "F") or (severity is None and bool(_UNTAGGED.search(message)))


class _Weight(enum.IntEnum):
    ECHO = 1
    RECOVERABLE = 2
    REASON = 3


class FailureReason:
    """Feed it messages one at a time, without their time stamps and tags. It keeps the first of the weightiest."""

    def __init__(self) -> None:
        self._errors: dict[_Weight, str] = {}
        self._node = ""
        self._skipped = ""  # why the builder turned down the last kernel that it tried
        self._why_no_kernel = ""
        self._heading: str | None = None  # an error whose substance follows on the next line
        self._is_in_node = False  # the parser prints the node that it failed on, line by line
        self._is_reason_fresh = False  # it was the message before this one

    def feed(self, severity: str | None, message: str) -> None:
        if "--- Begin node ---" in message or "--- End node ---" in message or "ERROR:" in message:
            self._is_in_node = "Begin node" in message and "End node" not in message
        if self._is_in_node:
            return
        skipped = _SKIPPED.search(message)
        if skipped:
            self._skipped = skipped[1].strip()
        heading = self._heading
        self._heading = None
        is_fresh = self._is_reason_fresh
        self._is_reason_fresh = False
        if heading and severity is None:
            source = _SOURCE_LINE.match(heading)
            text = f"{message} (in {source[1]})" if source else f"{heading} {message}"
            self._errors[_Weight.REASON] = self._node + text
        elif is_error(severity, message):
            self._feed_error(message)
        elif is_fresh and severity == "W" and "GPU" in message and "DLA" in message:
            del self._errors[_Weight.REASON]  # that error only said why a layer falls back

    def _feed_error(self, message: str) -> None:
        node = _NODE.search(message)
        if node:
            self._node = f"node {node[1]} ({node[2]}): "
        if ABOUT_THE_TIMING_CACHE.search(message):
            return
        if _ECHOES.search(message) and not re.search("Segmentation fault|Bus error|Illegal instruction", message):
            self._errors.setdefault(_Weight.ECHO, message)
        elif _RECOVERABLE.search(message):
            self._errors.setdefault(_Weight.RECOVERABLE, message)
        elif _Weight.REASON not in self._errors:
            self._errors[_Weight.REASON] = self._node + message
            if _NO_KERNEL in message and self._skipped:
                self._why_no_kernel = f" The last kernel that it skipped: {self._skipped}"
            self._heading = message if message.endswith(":") else None
            self._is_reason_fresh = True

    @property
    def text(self) -> str | None:
        if not self._errors:
            return None
        return self._errors[max(self._errors)][:MOST_CHARACTERS] + self._why_no_kernel
