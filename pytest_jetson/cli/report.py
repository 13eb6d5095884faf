"""`pytest-jetson report`: the newest results of each board, and each variant over time."""

from __future__ import annotations

import argparse
import re
from datetime import datetime, timezone
from pathlib import Path

from ..checks.outcome import conclusion
from ..files import shown
from ..records.run import Run
from ..records.store import UNKNOWN, RecordKey, Store, board_name
from ..report.fleet import Fleet
from ..report.history import History, add_to_histories
from ..report.runs import LoadedRun, load_run, pictures_of
from ..report.write import check_path, write_report
from . import common

_NAMED_BY_US = re.compile(r"\d{8}-\d{6}-\d+")  # after the time and the process


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", metavar="RUN", type=Path, nargs="+", help="the newest of each board and power mode is judged"
    )
    parser.add_argument(
        "--out",
        "-o",
        type=Path,
        action="append",
        metavar="FILE",
        help=".html or .md; may be repeated. Default: report.html",
    )
    parser.add_argument("--no-pictures", action="store_true", help="leave out the images of failing samples")
    common.add_baselines(parser)


def _loaded(store: Store, baselines: Store) -> LoadedRun:
    """A session that died early leaves only its logs or its report. Its board may be known by the folder's name."""
    folder = store.root
    left = [path for path in folder.glob("*") if path.name == "logs" or path.suffix in (".html", ".md")]
    if not left or common.holds_a_run(store):
        return load_run(common.open_run(folder), store.read_run(), baselines)
    began = datetime.fromtimestamp(left[0].stat().st_mtime, timezone.utc).isoformat()
    problems = [f"the session of {shown(folder)} ended before it measured anything"]
    module = UNKNOWN if _NAMED_BY_US.fullmatch(folder.name) else folder.name
    return LoadedRun(folder.name, Run(began, problems=problems, board=board_name(module, UNKNOWN)), [])


def _when(store: Store, baselines: Store) -> str:
    return store.read_run().started or _loaded(store, baselines).when


def run(arguments: argparse.Namespace) -> int:
    paths = arguments.out or [Path("report.html")]
    for path in paths:
        check_path(path)
    baselines = common.baselines(arguments)
    histories: dict[RecordKey, History] = {}
    fleet = Fleet()
    for store in sorted(map(Store, arguments.runs), key=lambda store: _when(store, baselines)):
        loaded = _loaded(store, baselines)
        if len(arguments.runs) > 1:
            add_to_histories(histories, loaded)
        if not arguments.no_pictures:
            loaded.pictures = pictures_of(store, loaded.run, [pair.key for pair in loaded.pairs])
        fleet.add(loaded)
    timelines = [histories[key].timeline() for key in sorted(histories, key=str)]
    timelines = [each for each in timelines if len(each.nights) > 1]
    for path in paths:
        write_report(path, fleet, timelines)
        print(f"report: {shown(path)}")
    print(conclusion(fleet.whole))
    return 0
