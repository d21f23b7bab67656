"""Makes a program's manual page from its --help, so that the two cannot differ."""

import re
import subprocess
from pathlib import Path

PROGRAMS = {"nightlog-agent": "agent", "nightlog-logd": "logd", "nightlog-verify": "verify"}
OPTION = re.compile(r"  (--[a-z0-9-]+)(?: ([A-Z]\S*))? +(.+?)(?: \[(NIGHTLOG_\w+)\])?")
ESCAPES = str.maketrans(
    {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", '"': r"\(dq", "~": r"\(ti", "^": r"\(ha"}
)


def ask(program: Path, *arguments: str) -> str:
    return subprocess.check_output([program, *arguments], encoding="utf-8").strip()


def version(program: Path) -> str:
    return ask(program, "--version").split()[-1]


def escape(text: str) -> str:
    escaped = re.sub(r"[^\0-~]", lambda wide: rf"\[u{ord(wide[0]):04X}]", text.translate(ESCAPES))
    return re.sub(r"^\.", r"\&.", escaped, flags=re.MULTILINE)


def option(line: str) -> list[str]:
    found = OPTION.fullmatch(line)
    if not found:
        raise ValueError(f"not the help of an option: {line}")
    flag, value, meaning, variable = found.groups()
    head = rf"\fB{escape(flag)}\fR" + (rf" \fI{escape(value)}\fR" if value else "")
    return [".TP", head, escape(meaning) + (rf" [\fB{variable}\fR]" if variable else "")]


def paragraph(text: str) -> list[str]:
    first, *rest = text.splitlines()
    if first == "Options:":
        return [line for row in rest for line in option(row)]
    if first == "Example:":
        return [".PP", "Example:", ".RS", *(escape(row.strip()) for row in rest), ".RE"]
    if first.startswith("Usage: "):
        return [".PP", rf"\fB{escape(text.removeprefix('Usage: '))}\fR"]
    return [".PP", escape(text)]


def command_section(program: Path, command: str) -> list[str]:
    summary, *paragraphs = ask(program, "help", command).split("\n\n")
    lines = [line for text in paragraphs for line in paragraph(text)]
    return [f".SS {escape(command)}", escape(summary), *lines]


def render(program: Path, manuals: Path) -> str:
    """`manuals` is the folder in which the installed copy keeps its README files."""
    summary, usage, listing, *_ = ask(program, "--help").split("\n\n")
    commands = [row.split(maxsplit=1) for row in listing.splitlines()[1:]]
    others = [rf"\fB{escape(name)}\fR(1)" for name in PROGRAMS if name != program.name]
    manual = escape(f"{manuals}/{PROGRAMS[program.name]}/README.md").replace("/", r"/\:")
    lines = [
        f'.TH {escape(program.name.upper())} 1 "" "Nightlog {version(program)}" "User Commands"',
        ".nh",
        ".ad l",
        ".SH NAME",
        rf"{escape(program.name)} \- {escape(summary[0].lower() + summary[1:].rstrip('.'))}",
        ".SH SYNOPSIS",
        *paragraph(usage)[1:],
        ".br",
        rf"\fB{escape(program.name)} \-\-help\fR | \fB\-\-version\fR",
        ".SH DESCRIPTION",
        escape(summary),
        *(line for name, text in commands for line in (".TP", f".B {escape(name)}", escape(text))),
        ".SH COMMANDS",
        *(line for name, _ in commands for line in command_section(program, name)),
        ".SH ENVIRONMENT",
        "The variable in brackets after an option sets it too.",
        "A flag beats the environment, which beats the env file.",
        r"\fBNO_COLOR\fR turns colour off.",
        ".SH SEE ALSO",
        ", ".join(others),
        ".PP",
        "The full manual:",
        rf"\fI{manual}\fR",
    ]
    return "\n".join(lines) + "\n"
