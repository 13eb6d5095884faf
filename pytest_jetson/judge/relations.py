"""The `compare` and `concurrent` tests."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from ..checks.relations import judge_compare, judge_concurrent
from ..checks.verdict import Verdict
from ..devices import covers
from ..errors import JetsonError
from ..machines.child import ChildError
from ..records.measurement import Measurement, Member
from ..records.store import RecordKey
from ..suite.matrix import Variant
from ..suite.schema import Compare, Concurrent, Relation
from ..suite.suite import Suite, slug
from ..worker.protocol import Fault
from .bench import Bench
from .replay import RECORD
from .trial import Stop, Trial

CONCURRENT_ROUNDS = 3


def _measured(bench: Bench, relation: Relation, trials: Sequence[Trial], step: str) -> list[Measurement]:
    """Raises Stop with the verdict of the first variant that cannot take part."""
    if relation.device and not any(covers(name, bench.device.module) for name in relation.device):
        raise Stop(Verdict("skipped", f"it is for {', '.join(relation.device)}"))
    found = []
    for method in ("enter", step):  # nothing is built until all can run
        for trial in trials:
            try:
                found.append(getattr(trial, method)())
            except (Stop, JetsonError) as error:
                verdict = error.verdict if isinstance(error, Stop) else trial.failure(error, "latency")
                raise Stop(replace(verdict, headline=f"{trial.variant.id}: {verdict.headline}")) from None
    return found[len(trials) :]


def _concluded(bench: Bench, trials: Sequence[Trial], verdict: Verdict, table: str, index: int) -> Verdict:
    for trial in trials:
        refusal = trial.complete() if bench.options.update and not trial.selected else None
        if refusal:
            return refusal
    return replace(verdict, key=(table, index, *verdict.key))


def compare(bench: Bench, suite: Suite, spec: Compare, variant: Variant, twin: Variant) -> Verdict:
    if variant == twin:
        return Verdict("skipped", "device cpu has one target")
    trials = [bench.trial(suite, each) for each in (variant, twin)]
    try:
        ours, theirs = _measured(bench, spec, trials, "timed")
    except Stop as stop:
        return stop.verdict
    verdict = judge_compare(spec, variant, ours, twin, theirs)
    return _concluded(bench, trials, verdict, "compare", suite.document.compare.index(spec))


def _time_together(bench: Bench, place: RecordKey, trials: Sequence[Trial], built: list[Measurement]) -> list[Member]:
    from ..measure.tensorrt_engine import TensorRTEngine
    from .live import LiveTrial, now

    engines = [t.engine for t in trials if isinstance(t, LiveTrial) and isinstance(t.engine, TensorRTEngine)]
    members = [Member(each.variant, each.fingerprint, each.options) for each in built]
    with bench.progress.step(f"timing {place.suite} {place.variant}"):
        for _ in range(min(CONCURRENT_ROUNDS, trials[0].settings.latency.rounds)):
            reply = engines[0].time_with(engines[1:])
            for side in ("alone", "together"):
                for member, timed in zip(members, getattr(reply, side)):
                    getattr(member, side).method = timed.method
                    getattr(member, side).rounds.append(timed.round)
    bench.run.write(
        place, Measurement(place.suite, place.variant, "measured", trials[0].environment, now(), members=members)
    )
    return members


def _recorded(bench: Bench, place: RecordKey, trials: Sequence[Trial]) -> list[Member]:
    assert bench.device.recordings is not None
    recording = bench.device.recordings.read(place)
    if not recording:
        raise Stop(Verdict("unchecked", f"no recording on {bench.device.folder}; {RECORD}", kind="no recording"))
    if [member.variant for member in recording.members] != [trial.variant.id for trial in trials] or any(
        trial.prints.differences(trial.variant, trial.settings, member.fingerprint)
        or trial.prints.options(trial.variant, trial.settings) != member.options
        for trial, member in zip(trials, recording.members)
    ):
        raise Stop(
            Verdict("unchecked", f"stale: its variants changed since the recording; {RECORD}", kind="no recording")
        )
    return recording.members


def concurrent(bench: Bench, suite: Suite, spec: Concurrent) -> Verdict:
    if bench.device.module == "cpu":
        return Verdict("skipped", "device cpu has one target")
    by_id = {variant.id.lower(): variant for variant in suite.variants}
    trials = [bench.trial(suite, by_id[name]) for name in spec.variants]
    try:
        built = _measured(bench, spec, trials, "built" if bench.live else "enter")
        place = replace(trials[0].place, variant=f"concurrent-{slug(spec)}")
        members = _time_together(bench, place, trials, built) if bench.live else _recorded(bench, place, trials)
        verdict = judge_concurrent(spec, members, [trial.variant.batch for trial in trials])
    except Stop as stop:
        return stop.verdict
    except JetsonError as error:
        if isinstance(error, ChildError) and error.fault is Fault.LOST:
            bench.machine_for(suite.name).lost()
        verdict = Verdict("failed", str(error))
    return _concluded(bench, trials, verdict, "concurrent", suite.document.concurrent.index(spec))
