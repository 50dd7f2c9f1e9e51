"""Foveal as a newcomer installs it: from a built wheel and from a git URL, outside the checkout.

    python -m benchmarks.install [PYTHON...]

For each interpreter and each source, `foveal replay --example` must run with no network. The wheel must hold every
file of the package, and the sdist nothing that git does not track. The base install must be under 100 MB, bytecode
included, and `foveal --help` must take at most 200 ms. It needs uv, git and Linux's unshare, and exits 1 on a miss.
"""

import argparse
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import time_command

ROOT = Path(__file__).parent.parent
MOST_MEGABYTES, MOST_SECONDS = 100, 0.2


def output(*command: object, **options) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def check_archives(wheel: Path, sdist: Path) -> Iterator[str]:
    tracked = set(output("git", "ls-files", cwd=ROOT).splitlines())
    package = {name.removeprefix("src/") for name in tracked if name.startswith("src/")}
    with zipfile.ZipFile(wheel) as zipped, tarfile.open(sdist) as tarred:
        in_wheel = {name for name in zipped.namelist() if ".dist-info/" not in name}
        in_sdist = {name.partition("/")[2] for name in tarred.getnames()} - {"PKG-INFO"}
    for path, names in ((wheel, in_wheel), (sdist, in_sdist)):
        print(f"{path.name}: {len(names)} files, {path.stat().st_size / 1e6:.2f} MB")
    yield from (f"The wheel lacks {name}." for name in sorted(package - in_wheel))
    yield from (f"The wheel has a stray {name}." for name in sorted(in_wheel - package))
    yield from (f"The sdist has a stray {name}." for name in sorted(in_sdist - tracked))


def check_example(venv: Path, title: str) -> Iterator[str]:
    command = ["unshare", "--net", "--map-root-user", venv / "bin/foveal", "replay", "--example", "--html", "page.html"]
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(command, cwd=home, env={"HOME": home}, capture_output=True, text=True)
        if done.returncode or not Path(home, "page.html").exists():
            yield f"{title}: the example failed. {done.stderr}"
        else:
            print(f"{title}: the example runs with no network")


def check_weight(venv: Path, title: str) -> Iterator[str]:
    (packages,) = venv.glob("lib/*/site-packages")
    sizes = {path: path.stat().st_size / 1e6 for path in packages.rglob("*") if path.is_file()}
    by_package = Counter()
    for path, size in sizes.items():
        by_package[path.relative_to(packages).parts[0]] += size
    total, bytecode = by_package.total(), sum(size for path, size in sizes.items() if path.suffix == ".pyc")
    print(f"  {total:.1f} MB, or {total - bytecode:.1f} without bytecode")
    print("  " + ", ".join(f"{name} {size:.1f}" for name, size in by_package.most_common(10)))
    took = time_command([venv / "bin/foveal", "--help"], runs=11)
    print(f"  foveal --help: {1e3 * took.wall:.0f} ms, {1e3 * took.cpu:.0f} ms of CPU", flush=True)
    if total >= MOST_MEGABYTES:
        yield f"{title}: {total:.1f} MB is not under {MOST_MEGABYTES}."
    if took.wall > MOST_SECONDS:
        yield f"{title}: --help took {1e3 * took.wall:.0f} ms."


def check(pythons: list[str], scratch: Path) -> Iterator[str]:
    """Each miss, in words."""
    output("uv", "build", "--quiet", "--out-dir", scratch, ROOT)
    (wheel,), (sdist,) = scratch.glob("*.whl"), scratch.glob("*.tar.gz")
    yield from check_archives(wheel, sdist)
    sources = {"wheel": ["--compile-bytecode", wheel], "git": [f"git+{ROOT.as_uri()}"]}
    for python in pythons:
        version = output(python, "--version").strip()
        for source, arguments in sources.items():
            with tempfile.TemporaryDirectory() as venv:
                output("uv", "venv", "--quiet", "--python", python, venv, cwd=scratch)
                output("uv", "pip", "install", "--quiet", "--python", venv, *arguments, cwd=scratch)
                yield from check_example(Path(venv), f"{version}, {source}")
                if source == "wheel":
                    yield from check_weight(Path(venv), version)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pythons", nargs="*", default=[sys.executable], metavar="PYTHON", help="default: this one")
    with tempfile.TemporaryDirectory() as scratch:
        misses = list(check(parser.parse_args().pythons, Path(scratch)))
    sys.exit("\n".join(misses) or 0)


if __name__ == "__main__":
    main()
