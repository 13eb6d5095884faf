"""A command measured here and now. A round is one run of its program."""

from __future__ import annotations

import json
import os
import time

from ..errors import JetsonError
from ..machines.child import START_TIMEOUT_S
from ..records.measurement import Measurement, Startup, Timing
from ..records.run import Origin
from ..suite.command_schema import DEFAULT_TIMEOUT_S
from ..suite.paths import expanded_argument
from ..worker.messages import Printed, RunProgram, Search, Timed
from .command_identity import named_files
from .live import LiveSource, typical_start
from .source import Plan

_SHORTEST_HIDDEN = 4  # replacing every "1" in an output would hide the output, and no secret


class LiveCommand(LiveSource):
    _runs = 0
    can_rebuild = False
    can_be_timed = True

    def origin(self, is_timed: bool) -> Origin:
        return Origin.MEASURED

    def paths(self) -> dict[str, str]:
        return {}

    def admit(self) -> None:
        self.measurement.quantities = list(self.quantities.values())

    def build(self) -> Measurement:
        return self.measurement

    def _request(self) -> RunProgram:
        command = self.settings.command
        assert command is not None
        hidden = {}

        def value_of(name: str) -> str:
            value = os.environ.get(name, "")
            for line in value.splitlines():
                if len(line) >= _SHORTEST_HIDDEN:
                    escaped = json.dumps(line, ensure_ascii=False), json.dumps(line), repr(line)
                    hidden.update(dict.fromkeys([line, *(form[1:-1] for form in escaped)], name))
            return value

        arguments = [expanded_argument(word, ("command", "run"), value_of) for word in command.run]
        folder = expanded_argument(command.cwd or ".", ("command", "cwd"), value_of)
        if not self.machine.host:
            folder = str(self.suite.file(folder))
        elif not folder.startswith(("/", "~")):
            mend = 'name its folder on the board, as in cwd = "/opt/app"'
            raise JetsonError(f"over SSH no file of a command is sent; {mend}", ("command", "cwd"))
        return RunProgram(
            arguments,
            folder,
            command.timeout_s or DEFAULT_TIMEOUT_S,
            command.seconds,
            watches_gpu=self.context.device.module != "cpu",
            figures={name: Search(each.json, each.pattern) for name, each in self.settings.figures.items()},
            expect=list(command.expect),
            forbid=list(command.forbid),
            hidden=hidden,
        )

    def _forget_other_files(self, since: float) -> None:
        """Those that the program writes are its results, and those of this machine are not a board's."""
        assert self.settings.command is not None
        for name, path in named_files(self.suite, self.settings.command).items():
            if self.machine.host or path.stat().st_mtime >= since:
                self.measurement.fingerprint.pop(name, None)

    def _take_round(self, index: int) -> Timed:
        request = self._request()
        self._runs += 1
        self.context.workspace.dismiss()
        # Here, the program gets pytest's own environment, and not that of TensorRT's Python.
        machine = self.machine if self.machine.host else self.context.host
        began = time.time()
        timeout_s = (request.seconds or request.timeout_s) + START_TIMEOUT_S
        with machine.start(self.log, timeout_s) as child, self.log.open("a", encoding="utf-8", buffering=1) as log:
            log.write(f"==== run {self._runs} ====\n")
            timed = child.call(request, {Printed: lambda printed: print(printed.text, end="", file=log)})
        self._forget_other_files(began)
        self.measurement.libraries.update(timed.libraries)
        run = timed.round.program
        assert run is not None
        scrub = self.context.scrub
        has_fallen_back = self.must_use_the_gpu and run.peak_gpu_load == 0 and not (run.held_gpu or run.woke_dla)
        has_ended_early = request.seconds and run.status is not None
        run.tail = scrub(run.tail) if run.is_broken or run.missing or has_fallen_back or has_ended_early else ""
        run.forbidden = {pattern: scrub(line) for pattern, line in run.forbidden.items()}
        return timed

    def _is_enough(self, timing: Timing, plan: Plan) -> bool:
        is_broken = any(one.program.is_broken for one in timing.rounds if one.program)
        return bool(timing.rounds) and (is_broken or not plan.wants_more(timing))

    @property
    def _timing_step(self) -> str:
        return f"running {self.suite.name}"

    def timing(self, plan: Plan) -> Measurement:
        measurement = super().timing(plan)
        starts = [Startup(None, run.ram_mb, run.is_ram_a_floor) for run in measurement.executions]
        measurement.startup = typical_start(starts)
        return measurement

    def startup(self) -> Measurement:
        return self.measurement
