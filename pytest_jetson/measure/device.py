"""Which device a session is about, and whether it is at hand or must be replayed."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Sequence

from ..devices import DEVICES, MODULES, UNKNOWN_JETSON, covers
from ..errors import UsageError, nearest
from ..files import shown
from ..machines.machine import Machine
from ..records.store import UNKNOWN, Store, board_name, mode_folder, module_folder, module_of
from ..worker.messages import Backend
from .options import Mode, Options


@dataclass(frozen=True)
class Device:
    module: str
    folder: str  # the module, with its label
    recordings: Store | None = None  # None when it is live
    modes: tuple[str, ...] = ()  # the folders that recordings are read from

    @property
    def name(self) -> str:
        """Of a replayed board: its module and its power mode."""
        return board_name(self.folder, self.modes[0] if self.modes else UNKNOWN)

    @property
    def backend(self) -> Backend:
        return Backend.ONNX_RUNTIME if self.module == "cpu" else Backend.TENSORRT

    @property
    def is_jetson(self) -> bool:
        return self.module not in ("cpu", "cuda")


def named_mode(store: Store, folder: str, name: str) -> str:
    modes = store.modes(folder)
    found = next((mode for mode in modes if mode.lower() == mode_folder(name).lower()), None)
    if found is None:
        raise UsageError(f"--jetson-against: {folder} has no baselines in mode {name!r}; {nearest(name, modes)}")
    return found


def _recorded_folders(store: Store, options: Options, asked: str | None) -> list[str]:
    recorded = store.modules()
    fitting = [name for name in recorded if not asked or covers(asked, module_of(name))]
    folders = [name for name in fitting if name == module_folder(module_of(name), options.label)]
    if not folders and options.replay and not options.label:
        folders = fitting  # a run brings its own label
    if folders:
        return folders
    if asked and not options.replay:
        return [module_folder(asked, options.label)]
    of = f" of {asked}" if asked else ""
    held = f"; it holds {', '.join(recorded)}" if recorded else ""
    raise UsageError(f"{shown(store.root)} holds no measurements{of} to replay{held}")


def _has_a_variant_twice(store: Store, folder: str) -> bool:
    variants = [(key.suite, key.variant) for key in store.record_keys() if key.module == folder]
    return len(set(variants)) < len(variants)


def _in_that_mode(store: Store, folders: list[str], name: str) -> list[tuple[str, str]]:
    wanted = mode_folder(name).lower()
    having = [folder for folder in folders if wanted in map(str.lower, store.modes(folder))]
    return [(folder, named_mode(store, folder, name)) for folder in having or folders]


def _replayed(options: Options, asked: str | None) -> list[Device]:
    store = Store(options.replay or options.baselines)
    if options.update:
        mend = "run it on the board, or with --jetson-host"
        if options.replay:
            mend = f"run: pytest-jetson accept {shown(store.root)}"
        raise UsageError(f"--jetson-update needs measurements, but this session replays; {mend}")
    folders = _recorded_folders(store, options, asked)
    boards = [(folder, mode) for folder in folders for mode in store.modes(folder)]
    # One run may hold some variants in one mode and some in another, as an import does.
    if not boards or (options.replay and len(folders) == 1 and not _has_a_variant_twice(store, folders[0])):
        return [Device(module_of(folders[0]), folders[0], store, tuple(store.modes(folders[0])))]
    if options.against and not options.replay:
        boards = _in_that_mode(store, folders, options.against)
    return [Device(module_of(folder), folder, store, (mode,)) for folder, mode in boards]


def _jetson_module(machine: Machine, asked: str | None) -> str:
    found = machine.facts.environment.module or machine.capabilities(Backend.TENSORRT).environment.module
    if not asked or covers(asked, found):
        return str(found or UNKNOWN_JETSON)
    if asked in MODULES and (not found or covers(found, asked)):
        return asked  # a container hides the module, and the user knows it
    raise UsageError(f"--device={asked}, but {machine.host or 'this'} is a Jetson {found}")


def _live_module(machine: Machine, asked: str | None) -> str | None:
    """None if what was asked for is not there."""
    if asked == "cpu":
        return "cpu"
    if machine.facts.is_jetson:
        return _jetson_module(machine, asked)
    if asked in MODULES:
        return None
    problem = (
        machine.capabilities(Backend.TENSORRT).problem if asked or machine.facts.has_gpu else "it has no NVIDIA GPU"
    )
    if asked and machine.facts.environment.gpu:
        return "cuda"  # a command needs no TensorRT, and an engine's tests say what is wrong with it
    if problem and (asked or machine.host):
        raise UsageError(f"{machine.host or 'this machine'} is no Jetson, and cannot be device cuda: {problem}")
    return "cpu" if problem else "cuda"


def resolve(options: Options, machines: Sequence[Machine]) -> list[Device]:
    """Only a replay can be of several."""
    asked = options.device and options.device.strip().lower()
    if asked is not None and asked not in DEVICES:
        raise UsageError(f"--device: unknown device {options.device!r}; {nearest(asked, DEVICES)}")
    if options.label is not None and not re.fullmatch(r"\w([\w.-]{0,40}\w)?", options.label):
        raise UsageError(f"--jetson-label: found {options.label!r}; write letters, digits, - and _")
    if options.replay and options.mode is Mode.LIVE:
        raise UsageError("--jetson-replay and --jetson-mode=live exclude each other")
    if options.replay or options.mode is Mode.REPLAY:
        return _replayed(options, asked)
    modules = [_live_module(machine, asked) for machine in machines]
    if len(set(modules)) > 1:
        found = ", ".join(f"{machine.host} is {module or 'no Jetson'}" for machine, module in zip(machines, modules))
        raise UsageError(f"the boards of one session must be of one module, but {found}; run a job for each module")
    if modules[0]:
        return [Device(modules[0], module_folder(modules[0], options.label))]
    if options.mode is Mode.LIVE:
        raise UsageError(f"--jetson-mode=live --device={asked}, but {machines[0].host or 'this machine'} is no Jetson")
    return _replayed(options, asked)
