"""The lines that say which device a session is about."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..checks.conditions import LOCK_CLOCKS, versions
from ..devices import MODULES, is_family
from ..files import shown
from ..measure.context import Context
from ..records.measurement import Environment
from ..records.run import REPLAY_OF
from ..records.store import Store


@dataclass
class Header:
    facts: list[str]
    warnings: list[str] = field(default_factory=list)  # the closing summary repeats them

    @property
    def lines(self) -> list[str]:
        return [*self.facts, *(f"warning: {warning}" for warning in self.warnings)]


def _describe(environment: Environment) -> str:
    mode = environment.power_mode or "unknown"
    words = [mode if environment.module in ("cpu", "cuda") else f"power mode {mode}"]
    if environment.clocks_locked is not None:
        words.append("clocks locked" if environment.clocks_locked else "clocks not locked")
    words += [f"{title} {version}" for title, version in versions(environment).items() if version]
    return ", ".join(words)


def _of_a_replay(context: Context, store: Store, with_versions: bool) -> Header:
    device = context.device
    if context.prefix:
        header = Header([f"{REPLAY_OF} {shown(store.root)} on {len(context.boards)} boards; no engine runs here"])
    else:
        source = f"{shown(store.root)} ({', '.join(device.modes) or 'nothing is recorded'})"
        header = Header([f"device {device.folder}, {REPLAY_OF} {source}; no engine runs here"])
    for board in context.boards if with_versions else ():
        module = f"{board.device.folder}, " if board.prefix else ""
        header.facts += dict.fromkeys(f"{m.source}: {module}{_describe(m.environment)}" for m in board.recorded())
    return header


def header_of(context: Context, with_versions: bool, has_engines: bool) -> Header:
    device = context.device
    if device.recordings:
        return _of_a_replay(context, device.recordings, with_versions)
    header = Header([f"device {device.folder}, live"])
    if device.module == "cpu" and has_engines:
        header.facts[0] += "; accuracy is emulated, latency is this CPU's"
    machines = context.machines if with_versions else []
    for machine in machines:
        found = machine.capabilities(device.backend)
        board = f"board {found.environment.board}: " if len(context.machines) > 1 else ""
        header.facts.append(board + _describe(context.environment(machine)))
        if found.problem and has_engines:
            header.facts.append(f"error: {found.problem}")
        if found.environment.clocks_locked is False:
            header.warnings.append(board + LOCK_CLOCKS)
    if device.module in MODULES and is_family(device.module):
        header.warnings.append(
            "only the family is known here; name the module with --device, or set PYTEST_JETSON_SYSROOT"
        )
    return header
