"""What all the tests of a session share: the device, its machines, the stores, and each variant's trial."""

from __future__ import annotations

import contextlib
import functools
import re
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Mapping, Sequence

from ..checks.explain import VERSIONS
from ..devices import DEVICES, MODULES, is_family
from ..errors import JetsonError, UsageError
from ..files import shown
from ..machines.machine import Machine
from ..machines.progress import Progress
from ..machines.workspace import Workspace
from ..measure.fingerprint import Fingerprints
from ..records.measurement import Environment, Measurement
from ..records.store import Store
from ..suite.matrix import Variant
from ..suite.suite import Suite
from .device import named_mode, resolve
from .options import Options
from .replay import ReplayedTrial
from .trial import Trial

if TYPE_CHECKING:
    from ..measure.model_files import ModelFiles

LOCK_CLOCKS = "the clocks are not locked, so timings will be slower and noisier; run: sudo jetson_clocks"


def describe(environment: Environment) -> str:
    versions = [f"{title} {getattr(environment, key)}" for key, title in VERSIONS.items() if getattr(environment, key)]
    mode = environment.power_mode or "unknown"
    state = [mode if environment.module in ("cpu", "cuda") else f"power mode {mode}"]
    state += {True: ["clocks locked"], False: ["clocks not locked"], None: []}[environment.clocks_locked]
    return ", ".join(state + versions)


class Bench:
    def __init__(
        self, options: Options, say: Callable[[str], None], metrics: Callable[[], Mapping[str, Any]] = dict
    ) -> None:
        self.options = options
        self.metrics = metrics
        self.progress = Progress(say)
        self.workspace = Workspace(self.progress, options.cache_gb, options.reconnect_s)
        self.host = Machine(self.workspace)  # for references and emulation, always under pytest's own Python
        hosts: Sequence[str | None] = sorted(set(options.hosts)) or (None,)
        self.baselines = Store(options.baselines)
        self.run = Store(options.out)
        try:
            self.machines = [Machine(self.workspace, host, options.python) for host in hosts]
            self.device = resolve(options, self.machines)
            self.against = options.against and named_mode(self.baselines, self.device.folder, options.against)
        except UsageError:
            self.close()
            raise
        self.live = self.device.recordings is None
        self.baseline_modes = self.baselines.modes(self.device.folder)
        self._boards: dict[str, Machine] = {}
        self._trials: dict[tuple[Suite, Variant], Trial] = {}
        self._sources: dict[Suite, ModelFiles] = {}
        self.fingerprints = functools.lru_cache(maxsize=None)(Fingerprints)

    def environment(self, machine: Machine) -> Environment:
        return replace(machine.capabilities(self.device.backend).environment, module=self.device.module)

    def sources(self, suite: Suite) -> ModelFiles:
        from ..measure.model_files import ModelFiles

        if self.live and not self._sources:
            self.workspace.log = self.run.root / "logs" / "models.log"
            self.workspace.lock = None if self.options.hosts else self.machines[0].facts.lock
        if suite not in self._sources:
            self._sources[suite] = ModelFiles(self.workspace, suite, self.options.rebuild)
        return self._sources[suite]

    def assign(self, suites: Sequence[str]) -> dict[str, str | None]:
        """Give each suite a board: the one that measured its baselines, or else the least busy one."""
        if self.live and len(self.machines) > 1:
            boards = {machine.facts.environment.board: machine for machine in self.machines}
            boards.pop(None, None)
            for place in self.baselines.record_keys():
                if place.module == self.device.folder and place.suite in suites and place.suite not in self._boards:
                    found = self.baselines.read(place)
                    if found and found.environment.board in boards:
                        self._boards[place.suite] = boards[found.environment.board]
        return {name: self.machine_for(name).host for name in sorted(suites)}

    def machine_for(self, suite: str) -> Machine:
        if suite not in self._boards:
            self._boards[suite] = min(self.machines, key=Counter(self._boards.values()).__getitem__)
        return self._boards[suite]

    def trial(self, suite: Suite, variant: Variant) -> Trial:
        if (suite, variant) not in self._trials:
            if self.live:
                from .live import LiveTrial  # it imports numpy, which a replay does without

                self._trials[suite, variant] = LiveTrial(self, suite, variant)
            else:
                self._trials[suite, variant] = ReplayedTrial(self, suite, variant)
        return self._trials[suite, variant]

    def header(self, versions: bool = True) -> list[str]:
        device = self.device
        if device.recordings:
            source = f"{shown(device.recordings.root)} ({', '.join(device.modes) or 'nothing is recorded'})"
            recorded = [f"{m.source}: {describe(m.environment)}" for m in (self.recorded() if versions else ())]
            return [f"device {device.folder}, replay of {source}; no engine runs here", *dict.fromkeys(recorded)]
        lines = [
            f"device {device.folder}, live"
            + ("; accuracy is emulated, latency is this CPU's" if device.module == "cpu" else "")
        ]
        for machine in self.machines if versions else ():
            survey = machine.capabilities(device.backend)
            board = f"board {survey.environment.board}: " if len(self.machines) > 1 else ""
            lines.append(board + describe(self.environment(machine)))
            lines += [f"error: {survey.problem}"] if survey.problem else []
            lines += [f"warning: {LOCK_CLOCKS}"] if survey.environment.clocks_locked is False else []
        if device.module in MODULES and is_family(device.module):
            lines.append(
                "warning: only the family is known here; name the module with --device, or set PYTEST_JETSON_SYSROOT"
            )
        return lines

    def recorded(self) -> list[Measurement]:
        """One recording of each suite."""
        store = self.device.recordings
        found = []
        assert store is not None
        for mode in self.device.modes:
            for place in store.first_keys(self.device.folder, mode):
                with contextlib.suppress(JetsonError):  # its own tests will say what is wrong with it
                    measurement = store.read(place)
                    found += [measurement] if measurement else []
        return found

    def clear_run(self) -> None:
        """A run is one session's. An earlier one in its folder is moved aside, never mixed in or deleted."""
        root = self.run.root
        baselines = self.baselines.root
        if root == baselines or root in baselines.parents or baselines in root.parents:
            raise UsageError("--jetson-out must lie apart from the baselines; --jetson-update is what writes those")
        if root.exists() and not root.is_dir():
            raise UsageError(f"--jetson-out: {shown(root)} is a file; name a folder")
        modules = {place.module for place in self.run.record_keys() if place.module.split("@")[0] in DEVICES}
        if modules or (root / "run.json").exists():
            aside = Path(tempfile.mkdtemp(prefix=".earlier-", dir=root))
            for name in (*modules, "run.json", "logs"):
                if (root / name).exists():
                    (root / name).rename(aside / name)

    def scrub(self, text: str) -> str:
        """For what is stored, which holds no absolute paths and no host names."""
        known = {str(self.run.root): "<run>", str(self.workspace.cache.root): "<cache>", str(self.options.root): "."}
        known.update({str(Path.home()): "~", tempfile.gettempdir(): "<temp>"})
        for machine in self.machines if self.live and self.options.hosts else ():
            known[machine.facts.cache] = "<cache>"
            text = text.replace(f"--jetson-host={machine.host}", "--jetson-host=HOST")
        for path in sorted(known, key=len, reverse=True):
            if len(path) > 1:
                text = re.sub(rf"(?<![\w/]){re.escape(path)}/", f"{known[path]}/", text)
        return text

    def close(self) -> None:
        self.workspace.close()
