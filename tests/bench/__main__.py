"""Measures rows, or puts their results into the READMEs. `make bench` passes the flags."""

import argparse
import json
import re
import shlex
import signal
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from bench import machine, results
from bench.processes import Failure, Unavailable
from bench.rig import REPOSITORY, Rig, Sample, say
from bench.rows import HEADLINES, SUITES, Groups, Row, Section, Side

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


def choose_rows(sections: dict[str, Section], only: str) -> dict[str, list[Row]]:
    """By section. `only` names rows or whole sections."""
    wanted = only.replace(",", " ").split() or list(sections)
    names = [*sections, *(row.name for section in sections.values() for row in section.rows)]
    if unknown := [name for name in wanted if name not in names]:
        sys.exit(f"There is no section or row {unknown[0]}. There are: {', '.join(names)}")
    chosen = {
        title: [row for row in section.rows if row.name in wanted or title in wanted]
        for title, section in sections.items()
    }
    return {title: rows for title, rows in chosen.items() if rows}


def measure_rows(options: argparse.Namespace, groups: Groups, rows: list[Row], rig: Rig) -> Tally:
    tally, needed = Tally(), {name for row in rows for name in (row.side, row.against, *row.beside)}
    for group in groups:
        sides = {name: side for name, side in group.items() if name in needed}
        if options.alone:
            tally.problems |= {name: "left out" for name, side in sides.items() if side.peer}
        tally.take_turns(sides, options.rounds, rig)
    return tally


def run_section(options: argparse.Namespace, title: str, rows: list[Row]) -> results.Json:
    section, start = SUITES[options.suite][title], time.monotonic()
    if not options.others:
        rows = [replace(row, beside=()) for row in rows]
    paths = (options.build.resolve(), options.tessera.resolve(), options.logs.resolve())
    rig = Rig(*paths, options.size, options.duration, shlex.split(options.wrap))
    facts = machine.describe()
    with rig.cleanup:
        tally = measure_rows(options, section.groups, rows, rig)
    only = title if len(rows) == len(section.rows) else ",".join(row.name for row in rows)
    settings = f"ROUNDS={options.rounds} SIZE={options.size:g} DURATION={options.duration:g}"
    minutes = (time.monotonic() - start) / 60
    command = f"`make {options.suite} ONLY={only} {settings}`, {minutes:.1f} minutes"
    partial = rows != section.rows or options.alone or options.wrap or options.size != 1
    return {
        "version": results.VERSION,
        "failed": tally.failed,
        "whole": not (partial or tally.failed) and options.rounds >= MIN_ROUNDS,
        "facts": {"Command": command} | facts | rig.notes,
        "rows": [results.judge(row, tally.samples, tally.problems) for row in rows],
        "samples": tally.samples,
    }


def run_suite(options: argparse.Namespace) -> int:
    chosen, outcomes = choose_rows(SUITES[options.suite], options.only), {}
    out = options.out or options.build / f"{options.suite}-last.json"
    out.parent.mkdir(parents=True, exist_ok=True)
    options.scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="nlb-", dir=options.scratch.resolve()) as scratch:
        tempfile.tempdir = scratch
        Path(scratch).chmod(0o711)  # PostgreSQL and the steps do not run as root.
        for title, rows in chosen.items():
            outcome = outcomes[title] = run_section(options, title, rows)
            print(f"\n{results.table(outcome, padded=True)}", flush=True)
            out.write_text(json.dumps(outcomes, indent=1) + "\n")
            if outcome["whole"]:
                whole = options.build / f"bench-{title}.json"
                whole.write_text(json.dumps(outcome, indent=1) + "\n")
    if options.size != 1:
        print(f"\nLogs, projects and plans were {options.size:g} times the size in their rows.")
    print(f"\nThe JSON is in {out}")
    return int(any(outcome["failed"] for outcome in outcomes.values()))


def fill(page: Path, title: str, table: str) -> None:
    start, end = f"<!-- bench-{title} -->\n", f"<!-- /bench-{title} -->"
    before, _, after = re.split(f"{start}(.*){end}", page.read_text(), flags=re.DOTALL)
    page.write_text(f"{before}{start}{table}\n{end}{after}")
    print(f"Wrote the section {title} into {page}")


def fill_readme(build: Path) -> int:
    paths = {title: build / f"bench-{title}.json" for suite in SUITES.values() for title in suite}
    found = {title: json.loads(path.read_text()) for title, path in paths.items() if path.exists()}
    if not found:
        sys.exit(f"{build} has no results of a whole section. First run `make bench`.")
    for title, outcome in found.items():
        if outcome["version"] != results.VERSION:
            sys.exit(f"{paths[title]} is from another version of the benchmark. Delete it.")
    for title, outcome in found.items():
        fill(README, title, results.table(outcome))
        if title in HEADLINES:
            fill(REPOSITORY / "README.md", title, results.summary(outcome, HEADLINES[title]))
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
    parser.add_argument("--others", type=int, default=1)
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
