"""The verdict on a comparison of two timings, or of a figure of two commands."""

from __future__ import annotations

from ..errors import Key
from ..records.measurement import Quantity
from ..records.run import Origin, Outcome, Reason
from .caveats import is_enqueue_bound, neighbour_notes
from .comparison import Basis, Comparison, Gated
from .conditions import listed, slight_cap_notes
from .explain import explain, explain_slowdown
from .gate import LONE_ROUND_ALLOWANCE, Status, typical
from .verdict import Details, Verdict, change, counted, percent

TAIL_KEY = ("latency", "tail_tolerance")
_IN = {
    Basis.HELD: ", in GPU time without the host",
    Basis.ENQUEUE: ", in the host's enqueue time",
    Basis.TAIL: ", at the p99",
}


def key_of(quantity: Quantity) -> Key:
    return ("figures", quantity.name, "tolerance") if quantity.name else ("latency", "tolerance")


def _key(gated: Gated) -> Key:
    return TAIL_KEY if gated.basis is Basis.TAIL else key_of(gated.quantity)


def _allowed(gated: Gated) -> str:
    """The tolerance, and the error of the timing where that allows more."""
    allowed = f"{_key(gated)[-1]} {percent(gated.tolerance)}"
    if not gated.quantity.name and gated.tolerance * typical(gated.before) < gated.error_ms:
        whose = "builder's" if gated.allows_builders_error else "timer's"
        allowed += f", or the {whose} error of {gated.error_ms:.2g} ms"
    return allowed


def _limit(gated: Gated) -> str:
    return f"({_allowed(gated)}){_IN.get(gated.basis, '')}"


def _now_and_then(gated: Gated) -> str:
    return f"{gated.now}, was {gated.then}"


def _figures(gated: Gated, *remarks: str) -> tuple[str, str]:
    low, high = sorted(map(gated.in_its_terms, gated.gate.interval))
    interval = "" if gated.is_from_nothing else f"{change(low)} to {change(high)}"
    inner = "; ".join(filter(None, [interval, *remarks]))
    return str(gated.basis), f"{_now_and_then(gated)}   ({inner})"


def _rounds(comparison: Comparison) -> str:
    compute = comparison.compute
    timing = comparison.new.timing
    text = counted(len(compute.after), "round")
    builds = {one.build for one in timing.rounds} if timing else set()
    if timing and len(builds) > 1:
        text = f"{len(timing.rounds)} rounds over {len(builds)} builds"
    if 1 in (len(compute.before), len(compute.after)):
        text += f", with {percent(LONE_ROUND_ALLOWANCE)} allowed for the noise of a lone round"
    return text


def _all_figures(comparison: Comparison, remark: str) -> Details:
    details = [_figures(comparison.compute, _rounds(comparison), remark)]
    return details + [_figures(gated) for gated in (comparison.enqueue, comparison.tail) if gated]


def _cure_for_noise(comparison: Comparison, gated: Gated) -> str:
    old = comparison.old
    new = comparison.new
    if new.is_of_a_command and new.environment.clocks_locked is not False:
        return "raise latency.rounds or the tolerance, or have the program measure for longer"
    if len(comparison.compute.before) == 1 and not new.is_of_a_command:
        return "import more logs, or record a baseline with --jetson-update"
    if new.environment.module == "cpu":
        return "run again on a quiet machine"
    if is_enqueue_bound(new) and gated.basis is Basis.TAIL:
        return "the host sets the pace, so the p99 is the host's; try latency.cuda_graph = true, or a wider limit"
    if is_enqueue_bound(new) and new.typical("held_ms") and not old.typical("held_ms"):
        return "the host sets the pace, and the baseline has no GPU time without it; record one with --jetson-update"
    if new.is_spread_over_builds:
        return "its builds may differ by more than that; raise latency.builds and rounds, or the tolerance"
    if new.parts and new.environment.module == "cuda":
        return "a frame's time depends on the host's CPU; run again on a quiet machine, or raise latency.tolerance"
    if new.environment.clocks_locked or new.environment.module == "cuda":
        return "raise latency.rounds, and record the baseline again"
    return "lock the clocks (sudo jetson_clocks) and run again"


def _conclusion(comparison: Comparison, other: str) -> Verdict:
    compute = comparison.compute
    than = f" than {other}" if other else ""
    against = f" against {other}" if other else ""
    key = _key(compute)
    if comparison.obstacles:
        headline = f"not comparable: {listed(comparison.obstacles)}"
        return Verdict(Outcome.FAILED, headline, key, reason=Reason.NOT_COMPARABLE)
    if comparison.interference:
        return Verdict(Outcome.UNCHECKED, f"inconclusive: {comparison.interference}", key)
    risen = comparison.risen
    if risen:
        return Verdict(Outcome.FAILED, f"{risen.movement}{than} {_limit(risen)}", _key(risen), reason=Reason.SLOWER)
    for gated in (compute, comparison.tail):
        if gated and gated.is_undecided:
            noisy = f"{gated.change}{against} is too noisy to decide {_limit(gated)}"
            cure = _cure_for_noise(comparison, gated)
            return Verdict(Outcome.UNCHECKED, f"inconclusive: {noisy}; {cure}", _key(gated))
    if comparison.tail_tolerance is not None and not comparison.tail:
        return Verdict(Outcome.UNCHECKED, "tail_tolerance needs a p99 on both sides, and one has none", TAIL_KEY)
    if compute.gate.status is Status.IMPROVED:
        headline = f"no regression: {compute.movement}{than} {_limit(compute)}"
        return Verdict(Outcome.PASSED, headline, key, reason=Reason.FASTER)
    return Verdict(Outcome.PASSED, f"no regression: {compute.change}{against} {_limit(compute)}", key)


def _ungated_notes(comparison: Comparison) -> list[str]:
    """What looks worse, and fails nothing."""
    notes = []
    unlucky = next((each for each in (comparison.compute, comparison.tail) if each and each.is_an_unlucky_build), None)
    if unlucky:
        notes.append(
            f"this build is {unlucky.movement}{_IN.get(unlucky.basis, '')}, and the builder chose other kernels; "
            "--jetson-rebuild chooses again, and build.timing_cache pins the choice"
        )
    enqueue = comparison.enqueue
    if enqueue and comparison.has_median_risen:
        notes.append(f"the median rose, since enqueueing takes {_now_and_then(enqueue)}; a host can drift that much")
    elif enqueue and enqueue.has_risen:
        notes.append(f"enqueueing takes {_now_and_then(enqueue)}, which the GPU's own time still hides")
    for gated in comparison.far_moved():
        if gated.basis is Basis.TAIL:
            moved = f"{_now_and_then(gated)} ({gated.change})"
            notes.append(f"the p99 is {moved}; latency.tail_tolerance would gate it")
        else:
            now, then = (1000 / typical(series) for series in (gated.after, gated.before))
            notes.append(f"the throughput is {now:.4g} qps, was {then:.4g} ({change(1 / gated.gate.ratio)})")
    return notes


def judge_comparison(comparison: Comparison, other: str = "", remark: str = "") -> Verdict:
    """`other` is what to call the old measurement. `remark` goes beside the figures."""
    old = comparison.old
    new = comparison.new
    compute = comparison.compute
    verdict = _conclusion(comparison, other)
    verdict.details = _all_figures(comparison, remark)
    verdict.details += explain_slowdown(comparison) if comparison.is_slower else explain(old, new)
    verdict.figure = compute.now
    gates = filter(None, (compute, comparison.tail))
    verdict.limits = [f"{_allowed(each)} from {each.then}" for each in gates]
    if compute.basis is Basis.HELD:
        verdict.figure += " GPU time"
    if not comparison.obstacles:
        verdict.figure += f" {compute.change}"
    if comparison.risen and comparison.risen is not compute:
        verdict.figure += f", {comparison.risen.basis} {comparison.risen.change}"
    if verdict.outcome is Outcome.PASSED:
        ungated = _ungated_notes(comparison)
        verdict.details += [("note", note) for note in ungated]
        verdict.advice = slight_cap_notes(old.environment, new.environment) + neighbour_notes(new) + ungated
    return verdict


def judge_against_baseline(comparison: Comparison, remark: str = "") -> Verdict:
    baseline = comparison.old
    compute = comparison.compute
    usual = "its baseline"
    title = "its imported baseline" if baseline.source is Origin.IMPORTED else usual
    if baseline.environment.power_mode != comparison.new.environment.power_mode:
        title += f" from mode {baseline.environment.power_mode or 'unknown'}"
    verdict = judge_comparison(comparison, title, remark)
    if verdict.outcome is Outcome.PASSED and title != usual:
        verdict.advice.insert(0, f"against {title}: {compute.change}")
    if verdict.reason is Reason.FASTER:
        verdict.note_changes([f"{compute.movement} than {title}; keep the gain with --jetson-update"])
    return verdict
