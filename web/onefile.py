"""Joins web/static/ into one HTML file, and writes the Content-Security-Policy that fits it.

Usage: onefile.py INDEX PAGE POLICY

Each module becomes a function's scope, so the sources keep to a small part of the module syntax:
`import { a, b } from "./x.js";` with no cycles, and `export` before a const, function or class.
"""

import base64
import hashlib
import re
import sys
from pathlib import Path

IMPORT = re.compile(r'^import (\{[\w\s,]*\}) from "(\.[\w./]+)";$', re.MULTILINE)
EXPORT = re.compile(r"^export ((?:const|class|function|async function) (\w+))", re.MULTILINE)
STYLESHEETS = re.compile(r'(?:<link rel="stylesheet" href="[^"]+" />\s*)+')
SCRIPT = re.compile(r'<script type="module" src="([^"]+)"></script>')
POLICY = re.compile(r'http-equiv="Content-Security-Policy"\s+content="([^"]+)"')


def find(pattern: re.Pattern[str], page: str) -> re.Match[str]:
    return pattern.search(page) or sys.exit(f"the page has nothing like {pattern.pattern}")


def link(path: Path, linked: dict[Path, str], importers: tuple[Path, ...] = ()) -> str:
    """Adds a module to `linked`, after all that it imports, and returns its variable's name."""
    if path in importers:
        sys.exit(f"{path} imports itself, through {importers[-1]}")

    def bind(match: re.Match[str]) -> str:
        module = link((path.parent / match[2]).resolve(), linked, (*importers, path))
        return f"const {match[1]} = {module};"

    name = f"${path.parent.name}${path.stem}"
    if path not in linked:
        source = IMPORT.sub(bind, path.read_text(encoding="utf-8"))
        exports = ", ".join(match[2] for match in EXPORT.finditer(source))
        source = EXPORT.sub(r"\1", source)
        if other := re.search(r"^(?:import|export)\b.*|</script|<!--", source, re.MULTILINE):
            sys.exit(f"{path}: this cannot go into one file: {other[0]}")
        linked[path] = f"const {name} = (() => {{\n{source}return {{ {exports} }};\n}})();\n"
    return name


def hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def main(index: Path, page_file: Path, policy_file: Path) -> None:
    page = index.read_text(encoding="utf-8")
    links, tag, open_policy = find(STYLESHEETS, page)[0], find(SCRIPT, page), find(POLICY, page)[1]
    sheets = re.findall(r'href="([^"]+)"', links)
    style = "".join((index.parent / sheet).read_text(encoding="utf-8") for sheet in sheets)
    modules: dict[Path, str] = {}
    link((index.parent / tag[1]).resolve(), modules)
    script = "".join(modules.values())
    policy = open_policy.replace("script-src 'self'", f"script-src {hash_source(script)}")
    policy = policy.replace("style-src 'self'", f"style-src {hash_source(style)}")
    page = page.replace(open_policy, policy).replace(links, f"<style>{style}</style>\n")
    page = page.replace(tag[0], f'<script type="module">{script}</script>')
    page_file.write_text(page, encoding="utf-8")
    policy_file.write_text(f"{policy}; frame-ancestors 'none'", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
