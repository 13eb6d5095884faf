"""The machine that runs engines: this one, or a board over SSH."""

from __future__ import annotations

import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

from ..errors import UsageError
from ..files import sha256
from ..records import codec
from ..records.measurement import Environment
from ..worker.protocol import Arrays, Message, digest, digest_arrays
from . import ssh
from .child import START_TIMEOUT_S, Child, ChildError
from .workshop import Workshop

_PIECE = 4 << 20


@dataclass
class Survey:
    environment: Environment
    offers: dict[str, bool]
    problem: str | None = None  # why no engine can run here


class Machine:
    def __init__(self, workshop: Workshop, host: str | None = None, python: str | None = None) -> None:
        if host is not None:
            ssh.check_host(host)
        self.workshop, self.host = workshop, host
        self._python_is_given = python is not None
        self.python = python or ("python3" if host else sys.executable)
        self._identity: Message | None = None
        self._surveys: dict[str, Survey] = {}
        self._lost_at: float | None = None

    def _spawn(self, log: Path, timeout_s: float, prefix: Sequence[str] = ()) -> Child:
        progress = self.workshop.progress
        if self.host:
            return Child(ssh.command(self.host, self.python), log, progress, timeout_s, shipment=ssh.shipment())
        environment = {"PYTEST_JETSON_CACHE": str(self.workshop.cache.root)}
        return Child([*prefix, self.python, str(ssh.WORKER / "launch.py")], log, progress, timeout_s, environment)

    def start(self, log: Path, timeout_s: float, for_onnx_runtime: bool = False) -> Child:
        self._reconnect()
        if for_onnx_runtime and not self.host:
            return self._spawn(log, timeout_s, self.workshop.launcher.prefix)
        return self._spawn(log, timeout_s)

    def lost(self) -> None:
        """After a reboot the clocks are unlocked, and anything else may differ too."""
        self._lost_at = self._lost_at or time.monotonic()
        self._surveys.clear()

    def forget(self) -> None:
        self._identity = None
        self._surveys.clear()

    def _reconnect(self) -> None:
        if not self._lost_at:
            return  # entering a step would put off the progress line of the step around it
        with self.workshop.progress.step(f"waiting for {self.host} to come back"):
            while self._lost_at:
                try:
                    with self._spawn(self.workshop.scratch / "machine.log", START_TIMEOUT_S) as child:
                        self._identity, self._lost_at = child.call("identify"), None
                except ChildError:
                    if time.monotonic() > (self._lost_at or 0) + self.workshop.reconnect_s:
                        raise
                    self.workshop.progress.tick()
                    time.sleep(1)

    def ask(self, op: str, **request: Any) -> Message:
        """One request to a worker of its own, for which no engine is needed."""
        try:
            with self.start(self.workshop.scratch / "machine.log", START_TIMEOUT_S) as child:
                return child.call(op, **request)
        except OSError as error:  # such as a full disk under the worker's log
            raise ChildError(f"{error.filename or 'a file'}: {error.strerror}", "unstarted") from None

    @property
    def identity(self) -> Message:
        """What is known without loading TensorRT."""
        if self._identity is None:
            try:
                self._identity = self.ask("identify")
            except ChildError as error:
                where = f"--jetson-host={self.host}" if self.host else f"no worker starts under {self.python}"
                raise UsageError(f"{where}: {error}. {error.detail}".strip()) from None
        return self._identity

    def survey(self, backend: str) -> Survey:
        if backend not in self._surveys:
            self._reconnect()
            known = {**self.identity["environment"]} if backend == "tensorrt" else {}
            try:
                found, problem = self._probe(backend), None
            except ChildError as error:
                if error.kind == "lost":
                    raise
                found, problem = {"environment": {}, "offers": {}}, str(error)
            known.update(found["environment"])
            environment = codec.decode(Environment, {**known, "module": known.get("module") or ""})
            self._surveys[backend] = Survey(environment, found["offers"], problem)
        return self._surveys[backend]

    def _probe(self, backend: str) -> Message:
        """JetPack installs TensorRT for the system's Python alone, which a virtual environment does not see."""
        own = self.python
        others = [] if self._python_is_given else self.identity["pythons"]
        candidates = [p for p in dict.fromkeys(others) if p and p != self.identity["python"]]
        failure = None
        for self.python in [own, *(p for p in candidates if self.host or os.path.exists(p))]:
            try:
                return self.ask("probe", backend=backend)
            except ChildError as error:
                # Another Python that does not even start, or lacks it too, says nothing new.
                if error.kind != "absent" and (self.python == own or error.kind != "unstarted"):
                    raise
                failure = failure or error
        self.python = own
        assert failure is not None
        raise failure

    def place(self, child: Child, path: Path, *beside: Path) -> str:
        """Where the worker finds a file. A board is sent each content once."""
        if not self.host:
            return str(path)
        files = (path, *beside)
        key = digest([(file.name, sha256(file)) for file in files])
        folder = child.call("find", key=key)["folder"] or self._send(child, key, files)
        return f"{folder}/{path.name}"

    def _send(self, child: Child, key: str, files: tuple[Path, ...]) -> str:
        import numpy as np

        total, sent = sum(file.stat().st_size for file in files), 0
        with self.workshop.progress.step(f"sending {files[0].name} to {self.host}", "uploads"):
            for file in files:
                size = file.stat().st_size
                with file.open("rb") as stream:
                    for offset in range(0, size or 1, _PIECE):
                        piece = np.frombuffer(stream.read(_PIECE), np.uint8)
                        last = file is files[-1] and offset + _PIECE >= size
                        reply = child.call("put", {"piece": piece}, key=key, name=file.name, last=last)
                        sent += piece.size
                        self.workshop.progress.tick(f"{sent >> 20} of {total >> 20} MB")
        return str(reply["folder"])

    def with_batch(self, child: Child, op: str, batch: Arrays, **request: Any) -> tuple[Message, Arrays]:
        """A request that needs inputs."""
        if not self.host:
            return child.exchange(op, batch, **request)
        key = digest_arrays(batch)
        try:
            return child.exchange(op, batch=key, **request)
        except ChildError as error:
            if error.kind != "missing":
                raise
        with self.workshop.progress.step(f"sending inputs to {self.host}", "uploads"):
            child.call("keep", batch, key=key)
        return child.exchange(op, batch=key, **request)
