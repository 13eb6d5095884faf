"""`pytest-jetson prune`: list the baselines that no suite has any more, or remove them."""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path

from ..checks.verdict import counted
from ..errors import JetsonError
from ..files import shown
from ..records.folders import in_turn
from ..records.orphans import orphans, recorded_suite_files, why_kept
from ..suite.project import read_project
from . import common


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suites", metavar="PATH", type=Path, nargs="*", help="suites that lie outside the project")
    parser.add_argument("--delete", action="store_true", help="remove them, with their recorded outputs and calls")
    common.add_baselines(parser)


def run(arguments: argparse.Namespace) -> int:
    store = common.baselines(arguments)
    root = common.rootdir()
    for path in arguments.suites:
        if not path.exists():
            raise JetsonError(f"{shown(path)}: no such file or folder")
    project = read_project([root, *(path.absolute() for path in arguments.suites)], recorded_suite_files(store, root))
    if project.errors:
        raise JetsonError(f"{project.errors[0]}\nmend that suite first, or its baselines would count as orphans")
    if not project.suites:
        raise JetsonError(f"{root} holds no suite, so every baseline would count as an orphan; run this in the project")
    found = []
    kept = 0
    with in_turn(store.root) if arguments.delete and store.root.is_dir() else contextlib.nullcontext():
        for key in orphans(store, project.suites):
            doubt = why_kept(store, key, project, root)
            if doubt:
                kept += 1
                print(f"kept {key}: {doubt}")
                continue
            found.append(key)
            print(shown(store.path(key)))
            if arguments.delete:
                store.remove(key)
    if kept and not found:
        print("no baseline is surely without a suite")
    elif not found:
        print(f"every baseline in {shown(store.root)} belongs to a suite")
    elif arguments.delete:
        print(f"removed {counted(len(found), 'baseline')}")
    else:
        print(f"no suite has {counted(len(found), 'baseline')} any more; add --delete to remove them")
    return 0
