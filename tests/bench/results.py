"""Turns samples into the rows of the JSON, and the JSON into a table."""

import math
import re
import statistics
from typing import Any

from bench.rig import Sample
from bench.rows import Row

VERSION = 2
Json = dict[str, Any]
UNITS = {"rate": "/s", "seconds": " s", "ms": " ms", "mib": " MiB", "bytes": " bytes"}
HEADINGS = [
    "Row",
    "Work",
    "Nightlog",
    "Against",
    "Ratio",
    "Target",
    "Ratio of others",
    "CPU for each",
]


def _spread(values: list[float]) -> Json:
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


def _number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def _unit(metric: str) -> str:
    return UNITS[metric.rpartition("_")[2]]


def _ratio(ours: list[Sample], other: list[Sample], metric: str) -> Json:
    """Over the rounds in which both were measured."""
    return _spread([a[metric] / b[metric] for a, b in zip(ours, other, strict=False)])


def _label(side: str) -> str:
    return side.rpartition(": ")[2]


def _target(row: Row) -> str:
    bounds = {"≥": row.at_least, "≤": row.at_most}
    text = ", ".join(f"{sign} {_number(n)}" for sign, n in bounds.items() if math.isfinite(n))
    return text + (_unit(row.metric) if text and not row.against else "")


def judge(row: Row, samples: dict[str, list[Sample]], problems: dict[str, str]) -> Json:
    """A side with a problem gives no figure, whatever its other rounds gave."""
    result: Json = {"name": row.name, "work": row.work, "metric": row.metric}
    result |= {"against_name": _label(row.against or ""), "target": _target(row), "met": None}
    values = {}
    for key, side in (("ours", row.side), ("against", row.against)):
        if side in problems:
            result[key] = {"problem": problems[side]}
        elif side:
            values[key] = [figures[row.metric] for figures in samples[side]]
            result[key] = _spread(values[key])
            if "cpu_us" in samples[side][0] and row.metric != "peak_mib":
                result[key]["cpu_us"] = statistics.median(s["cpu_us"] for s in samples[side])
    if row.against and "against" in values:
        result["beside"] = {
            _label(side): {"problem": problems[side]}
            if side in problems
            else _ratio(samples[side], samples[row.against], row.metric)
            for side in row.beside
        }
    if row.against and len(values) == 2:
        result["ratio"] = _ratio(samples[row.side], samples[row.against], row.metric)
        decisive = result["ratio"]["median"]
    elif values and not row.against:
        decisive = result["ours"]["max"]
    else:
        return result
    if result["target"]:
        result["met"] = row.at_least <= decisive <= row.at_most
    return result


def _figure(spread: Json, unit: str) -> str:
    if "problem" in spread:
        return " ".join(spread["problem"].replace("|", "/").split())[:100]
    ranged = f" ({_number(spread['min'])}–{_number(spread['max'])})"
    return _number(spread["median"]) + unit + (ranged if spread["min"] != spread["max"] else "")


def _cpu(microseconds: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= size:
            return f"{_number(microseconds / size)} {unit}"
    return f"{_number(microseconds)} µs"


def _cells(row: Json) -> list[str]:
    unit = _unit(row["metric"])
    verdict = {True: "met", False: "**missed**", None: "not measured"}[row["met"]]
    sides = [row.get(key, {}) for key in ("ours", "against")]
    return [
        f"`{row['name']}`",
        row["work"],
        _figure(row["ours"], unit),
        f"{row['against_name']}: {_figure(row['against'], unit)}" if "against" in row else "",
        _figure(row["ratio"], "") if "ratio" in row else "",
        f"{row['target']}: {verdict}" if row["target"] else "",
        "; ".join(f"{name}: {_figure(ratio, '')}" for name, ratio in row.get("beside", {}).items()),
        " / ".join(_cpu(side["cpu_us"]) for side in sides if "cpu_us" in side),
    ]


def _markdown(headings: list[str], cells: list[list[str]], padded: bool) -> list[str]:
    """Without the columns that are empty."""
    columns = [column for column in zip(headings, *cells, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) if padded else 0 for column in columns]
    lines = list(zip(*columns, strict=True))
    lines.insert(1, tuple("-" * max(3, width) for width in widths))
    return ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines]


def table(results: Json, padded: bool = False) -> str:
    """Markdown, with what it was measured on. Padded, it suits a terminal."""
    facts = [f"- {name}: {value}" for name, value in results["facts"].items()]
    return "\n".join([*_markdown(HEADINGS, [*map(_cells, results["rows"])], padded), "", *facts])


def summary(results: Json, names: list[str]) -> str:
    """A short table of some rows: the work and the figures, with no ranges."""
    cells = [
        [work, *(re.sub(r" \([\d.,]+–[\d.,]+\)", "", figure) for figure in figures)]
        for work, *figures in (_cells(row)[1:5] for row in results["rows"] if row["name"] in names)
    ]
    machine = results["facts"]["Machine"].partition(",")[0]
    where = f"At `{results['facts']['Nightlog']}`, on {machine}."
    return "\n".join([*_markdown(HEADINGS[1:5], cells, padded=False), "", where])
