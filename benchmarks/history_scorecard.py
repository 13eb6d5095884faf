"""How often a history remarks on real timings in which nothing changed, and how often it sees what is planted.

    python benchmarks/history_scorecard.py FOLDER

FOLDER is that of gate_scorecard.py. A night is the median of two neighbouring rounds from a sitting that is drawn at
random, since a test that is sure after two rounds takes no more.
"""

import json
import random
import sys
from pathlib import Path
from statistics import median

from pytest_jetson.records.measurement import TIME
from pytest_jetson.records.store import RecordKey
from pytest_jetson.report.gauges import OfAQuantity
from pytest_jetson.report.history import History, Night

NIGHTS = 60
HISTORIES = 1000
MOST_FALSE = 0.01
PLANTED = {
    "False remarks": lambda night: 1,
    "0.3% a night": lambda night: 1 + 0.003 * night,
    "Three steps of 3%": lambda night: 1.03 ** (night // 15),
    "One step of 3%": lambda night: 1.03 ** (night // 30),
}


def remarks(sittings, factor, chance):
    history = History(RecordKey("module", "mode", "suite", "variant"))
    for night in range(NIGHTS):
        medians = chance.choice(sittings)
        first = chance.randrange(len(medians) - 1)
        value = median(medians[first : first + 2]) * factor(night)
        history.add(Night(f"{night:03}", "", {"median": value}, True, None, ()), [(OfAQuantity(TIME, 0.05), None)])
    return history.timeline().remarks


def main(folder):
    print("| Series |", " | ".join(PLANTED), "|")
    false = []
    for path in sorted(Path(folder).glob("*.json")):
        series = json.loads(path.read_text())
        if series["kind"] == "disturbed":
            continue
        sittings = [[median(samples) for samples in sitting] for sitting in series["sittings"]]
        chance = random.Random(0)
        shares = [
            sum(bool(remarks(sittings, factor, chance)) for _ in range(HISTORIES)) / HISTORIES
            for factor in PLANTED.values()
        ]
        false.append(shares[0])
        print(f"| {path.stem} |", " | ".join(f"{share:.1%}" for share in shares), "|")
    return None if false and max(false) < MOST_FALSE else f"the target is under {MOST_FALSE:.0%} of false remarks"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
