"""What a builder's log says about an engine. A line that is missing means unknown."""

from __future__ import annotations

import re

from .measurement import Build, Fallback

MAX_WARNINGS = 20
# These only describe shapes and weights; their falling back moves no arithmetic.
_NO_COMPUTE = {"CONSTANT", "SHAPE", "SHUFFLE", "IDENTITY", "CAST", "COPY", "REFORMAT", "SQUEEZE", "UNSQUEEZE"}
_FALLBACKS = [
    re.compile(r"Layer '(?P<layer>.*)' \((?P<kind>\w+)\): (?P<reason>.*?)\.? Switching this layer's device type"),
    re.compile(r"Default DLA is enabled but layer (?P<layer>.*) is (?P<reason>not (supported|running) on DLA)"),
    re.compile(r"(?P<reason>Validation failed) for DLA layer: (?P<layer>.*?)\.? Switching to GPU"),
    re.compile(r"(?P<reason>.*?)\.? Switching to GPU for layer (?P<layer>.*)"),
    re.compile(r"(?P<reason>.*?)\.? Switching (?:layer )?(?P<layer>.*?)(?:'s)? device type to GPU"),
]
_SAYS_NOTHING = re.compile(r"Unsupported on DLA|not (supported|running) on DLA|Validation failed")
_DEEDS = re.compile(r"Splitting DLA subgraph|Segmenting subgraph|optimization is enabled")  # these are no reasons
_SPARSE = re.compile(
    r"\(Sparsity\) (?:(?P<eligible>Found|Layers eligible)|Chose|TRT inference plan picked)"
    r"(?: (?P<count>\d{1,9}) layer)?[^:]*:?(?P<names>.*)"
)


def is_compute(fallback: Fallback) -> bool:
    if fallback.kind:
        return fallback.kind not in _NO_COMPUTE
    return not re.search(r"\[(Constant|Shuffle|Shape)\]$", fallback.layer)


def _reason_in(previous: str, layer: str) -> str | None:
    """The line before a fallback says why, unless it is about another layer. Without the name, like ones add up."""
    text = re.sub(r"^(Error ?\[\d+\]: |\d+: )?(\[[^\]]*\] Error Code \d+: )?", "", previous).strip().rstrip(".")
    if text.startswith(f"{layer}: "):
        return text[len(layer) + 2 :].strip()
    name = rf"(?:DLA [Ll]ayer |[Ll]ayer )?'?(?<![\w/.]){re.escape(layer)}'?(?![\w/]|\.\w)"
    reason, count = re.subn(name, "the layer", text)
    names_another = re.search(r"^\S+: |DLA [Ll]ayer | for \S*[/_]", text)
    if count or ("DLA" in text and not names_another):
        return reason
    return None


def _kept(message: str) -> str:
    return message.strip()[:300]


def _count_names(text: str) -> int:
    while True:  # fused names hold commas inside brackets
        text, replaced = re.subn(r"\([^()]*\)|\{[^{}]*\}", "x", text)
        if not replaced:
            return sum(1 for name in text.split(",") if name.strip())


class _SparseTally:
    """The layers of one kind of line, eligible or chosen. Any line may be repeated."""

    def __init__(self) -> None:
        self._builder: tuple[int, int] | None = None  # the names in its line, and the layers
        self._myelin: dict[str, int] = {}  # by the names; each Myelin node reports apart

    def feed(self, line: re.Match[str], is_myelin: bool) -> None:
        names = line["names"].strip()
        named = _count_names(names)
        count = int(line["count"] or 0)
        # 10.3 adds the chosen layers to the eligible count, and says that it chose 0. Its names are right.
        if named and (line["eligible"] or not count):
            count = min(count, named) or named
        if is_myelin:
            self._myelin[names or f"#{count}"] = count
        elif named or not self._builder or not self._builder[0]:
            self._builder = (named, count)

    @property
    def lines(self) -> int:
        return len(self._myelin) + bool(self._builder)

    def total(self) -> int | None:
        if not self.lines:
            return None
        # A verbose log says it twice, with and without the names.
        with_names = sum(count for names, count in self._myelin.items() if not names.startswith("#"))
        myelin = with_names or sum(self._myelin.values())
        return myelin + (self._builder[1] if self._builder else 0)


class BuildLog:
    """Feed it messages one at a time, without their time stamps and tags."""

    def __init__(self) -> None:
        self._fallbacks: dict[str, Fallback] = {}
        self._warnings: dict[str, None] = {}
        self._errors: dict[str, None] = {}
        self._previous = ""
        self._eligible = _SparseTally()
        self._chosen = _SparseTally()
        self._placed: dict[str, dict[str, None]] | None = None
        self._list_follows: str | None = None

    def feed(self, severity: str | None, message: str) -> None:
        listed = self._list_follows
        self._list_follows = None
        if "(Sparsity)" in message:
            self._feed_sparsity(message)
        elif "Layers running on " in message:  # 7.x: one line of names follows
            self._list_follows = "Dla" if "DLA" in message else "Gpu"
            self._placed = self._placed or {"Dla": {}, "Gpu": {}}
        elif "Layers Running on DLA" in message:
            self._placed = {"Dla": {}, "Gpu": {}}  # a calibration pass prints its own lists first
        elif self._placed and message.startswith(("[DlaLayer] ", "[GpuLayer] ")):
            self._placed[message[1:4]][message[11:].strip()] = None
        elif self._placed and listed:
            names = re.findall(r"\{[^{}]*\}|[^,\s][^,]*", message)
            self._placed[listed] = dict.fromkeys(names)
        elif severity in ("W", "E"):  # up to 7.x, the reason of a fallback is an error
            self._feed_complaint(severity, message)

    def _feed_sparsity(self, message: str) -> None:
        line = _SPARSE.search(message)
        if line:
            tally = self._eligible if line["eligible"] else self._chosen
            tally.feed(line, is_myelin="(foreignNode)" in message)

    def _feed_complaint(self, severity: str, message: str) -> None:
        previous = self._previous
        match = next((m for p in _FALLBACKS if "GPU" in message and (m := p.match(message))), None)
        self._previous = "" if match or _DEEDS.search(message) else message
        if not match:
            if severity == "W" and len(self._warnings) < MAX_WARNINGS and "DLA" not in message:
                self._warnings[_kept(message)] = None
            if severity == "E" and len(self._errors) < MAX_WARNINGS:
                self._errors[_kept(message)] = None
            return
        layer = match["layer"].strip()
        reason = match["reason"]
        if _SAYS_NOTHING.fullmatch(reason):
            given = _reason_in(previous, layer)
            if given:
                reason = given
                self._errors.pop(_kept(previous), None)  # it is told as the fallback's reason
        self._fallbacks.setdefault(layer, Fallback(layer, match.groupdict().get("kind"), reason))

    @property
    def richness(self) -> int:
        """How much it tells: a verbose log tells more than a plain one of the same build."""
        placed = sum(map(len, (self._placed or {}).values()))
        return placed + len(self._fallbacks) + self._eligible.lines + self._chosen.lines

    def apply(self, build: Build, on_dla: bool) -> None:
        build.warnings = list(self._warnings)
        build.errors = list(self._errors)
        build.sparse_eligible = self._eligible.total()
        build.sparse_chosen = self._chosen.total()
        if not on_dla:
            return
        build.fallbacks = [fallback for fallback in self._fallbacks.values() if is_compute(fallback)]
        if self._placed and any(self._placed.values()):
            dla = self._placed["Dla"]
            build.dla_layers = len(dla)
            # 8.x lists subgraphs; 10.x lists single layers, which says nothing of their number.
            build.dla_subgraphs = len(dla) if all(name.startswith("{") for name in dla) else None
            build.gpu_layers = sum(name.split(": ")[0] not in _NO_COMPUTE for name in self._placed["Gpu"])
