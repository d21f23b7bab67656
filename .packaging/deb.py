"""Usage: deb.py BUILD FOLDER. Writes a Debian package into FOLDER, and prints its path."""

import gzip
import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

import install
import manpage

DEBIAN = install.PACKAGING / "debian"


def output(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.check_output(command, cwd=cwd, text=True).strip()


def stage(build: Path, usr: Path) -> None:
    install.install(build, Path("/usr"), usr)
    output("strip", *(usr / "bin").iterdir())
    (usr / install.DOCUMENTS / "copyright").symlink_to("LICENSE")
    for page in list(usr.glob("share/man/man1/*")):
        Path(f"{page}.gz").write_bytes(gzip.compress(page.read_bytes(), mtime=0))
        page.unlink()


def libraries(programs: list[Path], scratch: Path) -> str:
    (scratch / "debian").mkdir()
    (scratch / "debian/control").touch()  # dpkg-shlibdeps insists on one.
    return output("dpkg-shlibdeps", "-O", *programs, cwd=scratch).removeprefix("shlibs:Depends=")


def describe(root: Path, fields: dict[str, str]) -> None:
    files = sorted(path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    size_kib = sum(path.stat().st_size // 1024 + 1 for path in files)
    folder = root / "DEBIAN"
    (folder / "control").write_text(
        (DEBIAN / "control").read_text().format(size=size_kib, **fields)
    )
    with (folder / "md5sums").open("w") as sums:
        for path in files:
            digest = hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()
            print(f"{digest}  {path.relative_to(root)}", file=sums)
    for script in ("postinst", "prerm"):
        (folder / script).write_bytes((DEBIAN / f"{script}.sh").read_bytes())
        (folder / script).chmod(0o755)


def main(build: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "root")
        stage(build, root / "usr")
        (root / "DEBIAN").mkdir()
        fields = {
            "version": manpage.version(build / "bin/nightlog-verify"),
            "architecture": output("dpkg", "--print-architecture"),
            "libraries": libraries(sorted((root / "usr/bin").iterdir()), Path(scratch)),
        }
        describe(root, fields)
        package = folder / "nightlog_{version}_{architecture}.deb".format(**fields)
        folder.mkdir(parents=True, exist_ok=True)
        output("dpkg-deb", "--root-owner-group", "-Zgzip", "--build", root, package)
    print(package)


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"deb: {error}")
