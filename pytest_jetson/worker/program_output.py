"""Reading a program's output as it comes, for figures and patterns, in a fixed amount of memory."""

from __future__ import annotations

import contextlib
import json
import math
import re
from typing import Any, Callable, Iterator

from .messages import RunProgram, Search
from .readings import KEPT_SAMPLES, Execution, at_even_ranks

LOG_MB = 32
JSON_MB = 16
BLOCK = 1 << 20  # characters that a pattern sees at once, in whole lines
_MOST_SAMPLES = 20_000
_ENDLESS = 1e100  # such as DBL_MAX for a minimum of nothing
_TAIL = 4000
_COLOURS = re.compile(r"\x1b(\[[0-9;?]*[A-Za-z]|\([A-Z0-9])|\x0f")
# Among other lines: JSON on a line of its own, or indented between two lines that hold its outer brackets.
_DOCUMENT = re.compile(r"(?m)^[\[{].*[\]}][ \t]*$|^[\[{].*\n(?:(?:[ \t].*)?\n)*[\]}]")


class _Samples:
    """Of one figure. When there are too many, every other one is dropped."""

    def __init__(self) -> None:
        self.kept: list[float] = []
        self.flaw: str | None = None
        self.count = 0
        self._stride = 1

    def add(self, found: Any) -> None:
        number = math.nan
        if not isinstance(found, bool):
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                number = float(found)
        if not abs(number) < _ENDLESS:
            self.flaw = self.flaw or f"found {found!r}, which is no finite number"
            return
        if self.count % self._stride == 0:
            self.kept.append(number)
        self.count += 1
        if len(self.kept) == _MOST_SAMPLES:
            del self.kept[1::2]
            self._stride *= 2


def _documents(text: str) -> Iterator[Any]:
    """A container's banner or a log may stand around them."""
    try:
        yield json.loads(text)
    except (ValueError, RecursionError):
        for found in _DOCUMENT.finditer(text):
            with contextlib.suppress(ValueError, RecursionError):
                yield json.loads(found[0])


def _at(document: Any, path: str) -> list[Any]:
    """A list gives all its items, and a path that leads nowhere gives none."""
    for step in path.split("."):
        try:
            document = document[int(step)] if isinstance(document, list) else document.get(step, [])
        except (AttributeError, IndexError, ValueError):
            return []
    return document if isinstance(document, list) else [document]


class _Stream:
    def __init__(self) -> None:
        self.unfinished = b""  # the start of a line
        self.block: list[str] = []
        self.size = 0


class Output:
    def __init__(self, request: RunProgram, log: Callable[[str], None]) -> None:
        self._request = request
        self._log = log
        self._streams = {True: _Stream(), False: _Stream()}
        self._samples = {name: _Samples() for name in request.figures}
        self._unmet = list(request.expect)
        self._forbidden: dict[str, str] = {}
        self._wants_json = any(search.json for search in request.figures.values())
        self._json: list[str] = []
        self._json_size = 0
        self._logged = 0
        self._tail = ""

    def _hidden(self, text: str) -> str:
        values = self._request.hidden
        if not values:
            return text
        any_value = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
        return re.sub(any_value, lambda found: f"${{{values[found[0]]}}}", text)

    def add(self, piece: bytes, is_stdout: bool, is_cut: bool = False) -> None:
        """An empty piece is the stream's end. If we have cut that short, its last line may hold half a number."""
        stream = self._streams[is_stdout]
        content = stream.unfinished + piece
        whole = content.rfind(b"\n") + 1
        if not piece or len(content) - whole > BLOCK:
            whole = len(content)
        stream.unfinished = content[whole:]
        text = _COLOURS.sub("", content[:whole].decode(errors="replace")).replace("\r\n", "\n").replace("\r", "\n")
        self._keep(self._hidden(text))
        stream.block.append(text)
        stream.size += len(text)
        if stream.size > BLOCK or not piece:
            self._search("".join(stream.block), is_cut)
            stream.block.clear()
            stream.size = 0
        if is_stdout and self._wants_json:
            self._json_size += len(text)
            if self._json_size <= JSON_MB << 20:
                self._json.append(text)

    def _keep(self, text: str) -> None:
        self._tail = (self._tail + text)[-_TAIL:]
        room = (LOG_MB << 20) - self._logged
        content = text.encode()
        self._logged += len(content)
        if room > 0 and text:
            self._log(content[:room].decode(errors="ignore"))

    def _search(self, block: str, is_cut: bool) -> None:
        self._unmet = [pattern for pattern in self._unmet if not re.search(pattern, block, re.M)]
        for pattern in self._request.forbid:
            found = re.search(pattern, block, re.M)
            if found and pattern not in self._forbidden:
                line = block[block.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
                self._forbidden[pattern] = self._hidden(line)[:300]
        if is_cut:
            block = block[: block.rfind("\n") + 1]
        for name, search in self._request.figures.items():
            for number in re.findall(search.pattern, block, re.M) if search.pattern else ():
                self._samples[name].add(number)

    def _why_missing(self, search: Search, documents: list[Any]) -> str:
        if search.pattern:
            return f"nothing in the output matches '{search.pattern}'"
        if self._json_size > JSON_MB << 20:
            return f"the program printed over {JSON_MB} MB, which is the limit for json; write a pattern"
        if not documents:
            return "the program printed no JSON on its standard output"
        return f"the JSON holds nothing at {search.json}"

    def fill_in(self, execution: Execution) -> None:
        """Once both streams have ended."""
        if self._logged > LOG_MB << 20:
            self._log(f"\n[the output is cut off at {LOG_MB} MB; it ended as follows]\n{self._tail}")
        documents = list(_documents("".join(self._json))) if self._json_size <= JSON_MB << 20 else []
        for name, search in self._request.figures.items():
            samples = self._samples[name]
            for document in documents if search.json else ():
                for found in _at(document, search.json or ""):
                    samples.add(found)
            if samples.flaw or not samples.kept:
                execution.missing[name] = self._hidden(samples.flaw or self._why_missing(search, documents))[:300]
            else:
                execution.figures[name] = at_even_ranks(samples.kept, KEPT_SAMPLES)
                execution.counts[name] = samples.count
        execution.unmet = self._unmet
        execution.forbidden = self._forbidden
        execution.tail = self._tail
