"""The machine that runs engines: this one, or a board over SSH."""

from __future__ import annotations

import os
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Sequence, cast

from ..errors import UsageError
from ..files import atomically_written, sha256
from ..worker import messages
from ..worker.digests import digest, digest_arrays
from ..worker.frames import Arrays
from ..worker.messages import Backend, Capabilities, MachineFacts
from ..worker.protocol import Fault, R, Request
from ..worker.readings import Environment
from . import ssh
from .child import START_TIMEOUT_S, Child, ChildError, Listeners
from .progress import Work
from .workspace import Workspace

_PIECE = 4 << 20


class Machine:
    def __init__(self, workspace: Workspace, host: str | None = None, python: str | None = None) -> None:
        if host is not None:
            ssh.check_host(host)
        self.workspace = workspace
        self.host = host
        self.python = python or ("python3" if host else sys.executable)
        self._python_is_given = python is not None
        self._facts: MachineFacts | None = None
        self._capabilities: dict[Backend, Capabilities] = {}
        self._lost_at: float | None = None

    def _spawn(self, log: Path, timeout_s: float, prefix: Sequence[str] = ()) -> Child:
        progress = self.workspace.progress
        if self.host:
            return Child(ssh.command(self.host, self.python), log, progress, timeout_s, shipment=ssh.shipment())
        environment = {"PYTEST_JETSON_CACHE": str(self.workspace.cache.root)}
        return Child([*prefix, self.python, str(ssh.WORKER / "launch.py")], log, progress, timeout_s, environment)

    def start(self, log: Path, timeout_s: float, for_onnx_runtime: bool = False) -> Child:
        self._reconnect()
        if for_onnx_runtime and not self.host:
            return self._spawn(log, timeout_s, self.workspace.launcher.prefix)
        return self._spawn(log, timeout_s)

    def lost(self) -> None:
        """After a reboot the clocks are unlocked, and anything else may differ too."""
        self._lost_at = self._lost_at or time.monotonic()
        self._capabilities.clear()

    def forget(self) -> None:
        self._facts = None
        self._capabilities.clear()

    def _reconnect(self) -> None:
        if not self._lost_at:
            return  # entering a step would put off the progress line of the step around it
        deadline = self._lost_at + self.workspace.reconnect_s
        with self.workspace.progress.step(f"waiting for {self.host} to come back"):
            while self._lost_at:
                try:
                    with self._spawn(self.workspace.scratch / "machine.log", START_TIMEOUT_S) as child:
                        self._facts = child.call(messages.Identify())
                    self._lost_at = None
                except ChildError:
                    if time.monotonic() > deadline:
                        raise
                    self.workspace.progress.tick()
                    time.sleep(1)

    def ask(self, request: Request[R]) -> R:
        """One request to a worker of its own, for which no engine is needed."""
        try:
            with self.start(self.workspace.scratch / "machine.log", START_TIMEOUT_S) as child:
                return child.call(request)
        except OSError as error:  # such as a full disk under the worker's log
            place = error.filename or "the folder for temporary files"
            raise ChildError(f"{place}: {error.strerror}", Fault.UNSTARTED) from None

    @property
    def facts(self) -> MachineFacts:
        if self._facts is None:
            try:
                self._facts = self.ask(messages.Identify())
            except ChildError as error:
                where = f"--jetson-host={self.host}" if self.host else f"no worker starts under {self.python}"
                raise UsageError(f"{where}: {error}. {error.detail}".strip()) from None
        return self._facts

    def capabilities(self, backend: Backend) -> Capabilities:
        if backend not in self._capabilities:
            self._reconnect()
            try:
                self._capabilities[backend] = self._probe(backend)
            except ChildError as error:
                if error.fault is Fault.LOST:
                    raise
                known = self.facts.environment if backend is Backend.TENSORRT else Environment("")
                known = replace(known, power_mode=known.power_mode or known.gpu)
                self._capabilities[backend] = Capabilities(known, problem=str(error))
        return self._capabilities[backend]

    def _probe(self, backend: Backend) -> Capabilities:
        """JetPack installs TensorRT for the system's Python alone, which a virtual environment does not see."""
        try:
            return self.ask(messages.Probe(backend))
        except ChildError as error:
            if error.fault is not Fault.NO_RUNTIME or self._python_is_given:
                raise
            failure = error
        own = self.python
        for other in self.facts.other_pythons:
            if not (self.host or os.path.exists(other)):
                continue
            self.python = other
            try:
                return self.ask(messages.Probe(backend))
            except ChildError as error:
                # Another Python that does not even start, or lacks it too, says nothing new.
                if error.fault not in (Fault.NO_RUNTIME, Fault.UNSTARTED):
                    raise
        self.python = own
        raise failure

    def place(self, child: Child, path: Path, *beside: Path) -> str:
        """Where the worker finds a file. A board is sent each content once."""
        if not self.host:
            return str(path)
        files = (path, *beside)
        key = digest([(file.name, sha256(file)) for file in files])
        folder = child.call(messages.Find(key)).folder or self._send(child, key, files)
        return f"{folder}/{path.name}"

    def _send(self, child: Child, key: str, files: tuple[Path, ...]) -> str | None:
        import numpy as np

        total = sum(file.stat().st_size for file in files)
        sent = 0
        with self.workspace.progress.step(f"sending {files[0].name} to {self.host}", Work.UPLOAD):
            for file in files:
                size = file.stat().st_size
                with file.open("rb") as stream:
                    for offset in range(0, size or 1, _PIECE):
                        piece = np.frombuffer(stream.read(_PIECE), np.uint8)
                        last = file is files[-1] and offset + _PIECE >= size
                        upload = child.call(messages.Put(key, file.name, last, {"piece": piece}))
                        sent += piece.size
                        self.workspace.progress.tick(f"{sent >> 20} of {total >> 20} MB")
        return upload.folder

    def fetch(self, child: Child, entry: str, name: str, target: Path) -> bool:
        """Copy a file of an engine's cache entry to this machine, whole or not at all. False if there is none."""
        reply = child.call(messages.Fetch(entry, name, 0, _PIECE))
        if not reply.is_there:
            return False
        with self.workspace.progress.step(f"fetching {target.name}"), atomically_written(target) as file:
            while reply.arrays["piece"].size:
                file.write(reply.arrays["piece"].data)
                self.workspace.progress.tick(f"{file.tell() >> 20} MB")
                reply = child.call(messages.Fetch(entry, name, file.tell(), _PIECE))
        return True

    def call_with_inputs(
        self, child: Child, request: Request[R], inputs: Arrays, listeners: Listeners | None = None
    ) -> R:
        """For a request with the fields `arrays` and `batch`. A board is sent each batch once."""
        if not self.host:
            return cast(R, child.call(replace(cast(Any, request), arrays=inputs), listeners))
        key = digest_arrays(inputs)
        by_key: Request[R] = replace(cast(Any, request), batch=key)
        try:
            return child.call(by_key, listeners)
        except ChildError as error:
            if error.fault is not Fault.NO_BATCH:
                raise
        with self.workspace.progress.step(f"sending inputs to {self.host}", Work.UPLOAD):
            child.call(messages.Keep(key, inputs))
        return child.call(by_key, listeners)
