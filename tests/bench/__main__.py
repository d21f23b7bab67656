"""Runs a suite, or puts the results of both into README.md. `make bench` passes the flags."""

import argparse
import json
import re
import shlex
import signal
import sys
import tempfile
import time
from pathlib import Path

from bench import machine, results
from bench.processes import Failure, Unavailable
from bench.rig import STARTED, Rig, Sample, say
from bench.rows import SUITES, Row, Side

README = Path(__file__).with_name("README.md")
MIN_ROUNDS = 3


class Tally:
    def __init__(self) -> None:
        self.samples: dict[str, list[Sample]] = {}
        self.problems: dict[str, str] = {}
        self.failed = False

    def measure(self, name: str, side: Side, rig: Rig) -> None:
        try:
            figures = side.measure(rig)
        except Unavailable as reason:
            self.problems[name] = f"not measured: {reason}"
        except (Failure, OSError, AssertionError) as error:  # The tests' fixtures assert.
            self.problems[name], self.failed = f"FAILED: {error}", True
        else:
            self.samples.setdefault(name, []).append(figures)
            say(f"{name}: " + " ".join(f"{key}={value:.4g}" for key, value in figures.items()))
            return
        say(f"{name}: {self.problems[name]}")

    def take_turns(self, sides: dict[str, Side], rounds: int, rig: Rig) -> None:
        for number in range(rounds):
            for name in reversed(sides) if number % 2 else sides:
                if name not in self.problems and not (sides[name].once and number > 0):
                    self.measure(name, sides[name], rig)


def choose_rows(rows: list[Row], only: str) -> list[Row]:
    wanted, names = only.replace(",", " ").split(), [row.name for row in rows]
    if unknown := [name for name in wanted if name not in names]:
        sys.exit(f"There is no row {unknown[0]}. The rows are: {', '.join(names)}")
    return [row for row in rows if row.name in wanted or not wanted]


def measure_rows(options: argparse.Namespace, rows: list[Row], rig: Rig) -> Tally:
    tally, needed = Tally(), {name for row in rows for name in (row.side, row.against)}
    for group in SUITES[options.suite][0]:
        sides = {name: side for name, side in group.items() if name in needed}
        if options.alone:
            tally.problems |= {name: "left out" for name, side in sides.items() if side.peer}
        tally.take_turns(sides, options.rounds, rig)
    return tally


def run_suite(options: argparse.Namespace) -> int:
    rows = choose_rows(SUITES[options.suite][1], options.only)
    paths = (options.build.resolve(), options.tessera.resolve(), options.logs.resolve())
    rig = Rig(*paths, options.size, options.duration, shlex.split(options.wrap))
    options.scratch.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="nlb-", dir=options.scratch.resolve()) as scratch,
        rig.cleanup,
    ):
        tempfile.tempdir = scratch
        Path(scratch).chmod(0o711)  # PostgreSQL and the steps do not run as root.
        facts = machine.describe()
        tally = measure_rows(options, rows, rig)
    settings = f"ROUNDS={options.rounds} SIZE={options.size:g} DURATION={options.duration:g}"
    minutes = (time.monotonic() - STARTED) / 60
    command = f"`make {options.suite} {settings}`, {minutes:.1f} minutes without the build"
    partial = options.only or options.alone or options.wrap or options.size != 1
    outcome = {
        "version": results.VERSION,
        "whole": not (partial or tally.failed) and options.rounds >= MIN_ROUNDS,
        "facts": {"Command": command} | facts | rig.notes,
        "rows": [results.judge(row, tally.samples, tally.problems) for row in rows],
        "samples": tally.samples,
    }
    out = options.out or options.build / f"{options.suite}{'-part' * (not outcome['whole'])}.json"
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(outcome, indent=1) + "\n")
    print(results.table(outcome, padded=True))
    if options.size != 1:
        print(f"\nThe large logs were {options.size:g} times the size that their rows state.")
    print(f"\nThe JSON is in {out}")
    return int(tally.failed)


def fill_readme(build: Path) -> int:
    text, found = README.read_text(), [s for s in SUITES if (build / f"{s}.json").exists()]
    if not found:
        sys.exit(f"{build} has no results of a whole run. First run `make bench`.")
    for suite in found:
        outcome = json.loads((build / f"{suite}.json").read_text())
        if outcome["version"] != results.VERSION or not outcome["whole"]:
            sys.exit(f"{build}/{suite}.json is not from a whole run of this version.")
        start, end = f"<!-- {suite} -->\n", f"<!-- /{suite} -->"
        before, _, after = re.split(f"{start}(.*){end}", text, flags=re.DOTALL)
        text = f"{before}{start}{results.table(outcome)}\n{end}{after}"
    README.write_text(text)
    print(f"Wrote the results of {' and '.join(found)} into {README}")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("suite", choices=[*SUITES, "readme"])
    parser.add_argument("--build", type=Path, default="build")
    parser.add_argument("--tessera", type=Path, default="build/peers/bench-tessera")
    parser.add_argument("--only", default="")
    parser.add_argument("--rounds", type=int, default=MIN_ROUNDS)
    parser.add_argument("--size", type=float, default=1)
    parser.add_argument("--duration", type=float, default=1)
    parser.add_argument("--alone", type=int, default=0)
    parser.add_argument("--wrap", default="")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--logs", type=Path, default="build/bench-logs")
    parser.add_argument("--scratch", type=Path, default="/var/tmp")
    options = parser.parse_args()
    if not all(value > 0 for value in (options.rounds, options.size, options.duration)):
        parser.error("ROUNDS, SIZE and DURATION must be above 0")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that servers are stopped.
    try:
        return fill_readme(options.build) if options.suite == "readme" else run_suite(options)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
