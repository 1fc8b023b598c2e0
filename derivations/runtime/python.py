#!/usr/bin/python3 -B
"""The commands behind the profile's Python macros. It runs on the build root's own Python."""

import argparse
import csv
import email
import fnmatch
import importlib
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

SITE = "usr/lib/python3/dist-packages"
LEGACY_BACKEND = "setuptools.build_meta:__legacy__"
# These backends compile in a folder with a random name, unless this setting gives one.
BUILD_FOLDER_SETTINGS = {"mesonpy": "builddir", "scikit_build_core": "build-dir"}


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def is_installed(name: str) -> bool:
    return any(importlib.metadata.distributions(name=name))


class Requirements:
    """Prints requirements in rpm's words, and stops at a round that the root does not yet meet."""

    def __init__(self, output: TextIO, extras: list[str]) -> None:
        self.output = output
        self.extras = ["", *extras]
        self.followed: set[tuple[str, str]] = set()

    def ask(self, names: list[str], bounds: Iterable[str] = ()) -> None:
        for line in [*(f"python3dist({name})" for name in names), *bounds]:
            print(line, file=self.output, flush=True)
        if not all(map(is_installed, names)):
            sys.exit(0)

    def ask_for(self, texts: Iterable[str]) -> None:
        self.ask_for_parsed([it for it in map(parse, texts) if applies(it, self.extras)])

    def ask_for_parsed(self, wanted: list[Any]) -> None:
        bounds = [
            rpm_bound(f"python3dist({canonical(it.name)})", bound.operator, bound.version)
            for it in wanted
            for bound in sorted(it.specifier, key=str)
        ]
        self.ask([canonical(it.name) for it in wanted], bounds)
        self.ask_for_extras([(it.name, extra) for it in wanted for extra in sorted(it.extras)])

    def ask_for_extras(self, extras: list[tuple[str, str]]) -> None:
        """Debian has no package for an extra, so this asks for what each one requires."""
        new = [it for it in extras if it not in self.followed]
        self.followed.update(new)
        wanted = [
            it
            for name, extra in new
            for it in map(parse, importlib.metadata.requires(name) or [])
            if applies(it, [extra, canonical(extra)]) and not applies(it, [""])
        ]
        if wanted:
            self.ask_for_parsed(wanted)


def parse(text: str) -> Any:
    return importlib.import_module("packaging.requirements").Requirement(text)


def applies(wanted: Any, extras: list[str]) -> bool:
    return not wanted.marker or any(wanted.marker.evaluate({"extra": it}) for it in extras)


def rpm_bound(name: str, operator: str, version: str) -> str:
    # In rpm's order, only a tilde puts a pre-release before its release.
    version = re.sub(r"(?<=\d)\.?(a|b|rc|dev)(?=\d)", r"~\1", version.rpartition("!")[2])
    if operator == "~=" or version.endswith(".*"):
        *head, last, _ = re.split(r"~|\.post", version)[0].split(".")
        least, above = version.removesuffix(".*"), ".".join([*head, str(int(last) + 1)])
        if operator == "!=":
            return f"({name} < {least} or {name} >= {above})"
        return f"({name} >= {least} with {name} < {above})"
    if operator == "!=":
        return f"({name} < {version} or {name} > {version})"
    return f"{name} {'=' if operator.startswith('=') else operator} {version}"


def extras(words: list[str]) -> None:
    """Prints what some extras require. The words are pairs of a project and its extras."""
    pairs = zip(words[::2], words[1::2], strict=True)
    wanted = [(name, extra) for name, listed in pairs for extra in listed.split(",")]
    for name, extra in wanted:
        if not is_installed(name):
            sys.exit(f"the root has no metadata of {name}")
        metadata = importlib.metadata.metadata(name)
        known = sorted(map(canonical, metadata.get_all("Provides-Extra") or []))
        if canonical(extra) not in known:
            has = ", ".join(known) or "none"
            sys.exit(f"{name} {metadata['Version']} has no extra `{extra}`; it has {has}")
    Requirements(sys.stdout, []).ask_for_extras(wanted)


def load_backend(system: dict[str, Any]) -> Any:
    sys.path[:0] = [os.path.abspath(folder) for folder in system.get("backend-path", [])]
    module, _, attribute = system.get("build-backend", LEGACY_BACKEND).partition(":")
    backend = importlib.import_module(module)
    return getattr(backend, attribute) if attribute else backend


def runtime_requirements(backend: Any) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        if hasattr(backend, "prepare_metadata_for_build_wheel"):
            found = Path(folder, backend.prepare_metadata_for_build_wheel(folder))
            return email.message_from_bytes((found / "METADATA").read_bytes()).get_all(
                "Requires-Dist", []
            )
        wheel = str(Path(folder, backend.build_wheel(folder)))
        return next(iter(importlib.metadata.distributions(path=[wheel]))).requires or []


def buildrequires(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="%pyproject_buildrequires")
    parser.add_argument("-r", "-w", "-p", dest="runtime", action="store_true", default=True)
    parser.add_argument("-R", dest="runtime", action="store_false")
    parser.add_argument("-N", dest="build_system", action="store_false")
    parser.add_argument("-x", dest="extras", action="append", default=[])
    parser.add_argument("-g", dest="groups", action="append", default=[])
    parser.add_argument("files", nargs="*", type=Path)
    options = parser.parse_intermixed_args(words)

    # Backends chat on standard output, which here carries the answer.
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    requirements = Requirements(output, ",".join(options.extras).split(","))
    requirements.ask(["packaging", "pip"])

    settings = Path("pyproject.toml")
    project = tomllib.loads(settings.read_text()) if settings.exists() else {}
    if options.build_system:
        system = project.get("build-system", {"requires": ["setuptools", "wheel"]})
        requirements.ask_for(system["requires"])
        backend = load_backend(system)
        requirements.ask_for(getattr(backend, "get_requires_for_build_wheel", list)())
        if options.runtime:
            requirements.ask_for(runtime_requirements(backend))
    for group in filter(None, ",".join(options.groups).split(",")):
        requirements.ask_for(group_members(project["dependency-groups"], group))
    for file in options.files:
        lines = (line.partition("#")[0].strip() for line in file.read_text().splitlines())
        requirements.ask_for(filter(None, lines))


def group_members(groups: dict[str, Any], name: str) -> Iterator[str]:
    for member in groups[name]:
        if isinstance(member, str):
            yield member
        else:
            yield from group_members(groups, member["include-group"])


def wheel(words: list[str]) -> None:
    wheels, *options = words
    settings = Path("pyproject.toml")
    project = tomllib.loads(settings.read_text()) if settings.exists() else {}
    backend = project.get("build-system", {}).get("build-backend", "").partition(".")[0]
    key = BUILD_FOLDER_SETTINGS.get(backend)
    is_chosen = (
        any(re.search("build-?dir=", option) for option in options)
        or "SKBUILD_BUILD_DIR" in os.environ
        or "build-dir" in project.get("tool", {}).get("scikit-build", {})
    )
    if key and not is_chosen:
        # As in a random folder, each call starts afresh.
        folder = os.path.abspath(".pyproject-build")
        shutil.rmtree(folder, ignore_errors=True)
        options.append(f"--config-settings={key}={folder}")
    command = [sys.executable, "-m", "pip", "wheel", "--verbose", "--no-deps", "--no-index"]
    command += ["--no-build-isolation", "--no-cache-dir", "--use-pep517", "--wheel-dir", wheels]
    os.execv(sys.executable, [*command, *options, "."])


def install(words: list[str]) -> None:
    wheels, buildroot = map(Path, words)
    command = [sys.executable, "-m", "pip", "install", "--root", str(buildroot), "--prefix", "/usr"]
    command += ["--no-deps", "--no-index", "--no-compile", "--no-cache-dir", "--ignore-installed"]
    command += ["--no-warn-script-location", *sorted(map(str, wheels.glob("*.whl")))]
    subprocess.run(command, check=True)
    for info in (buildroot / SITE).glob("*.dist-info"):
        # These describe pip's installation, which the package is not.
        (info / "direct_url.json").unlink(missing_ok=True)
        (info / "REQUESTED").unlink(missing_ok=True)
        (info / "INSTALLER").write_text("rpm\n")
        (info / "RECORD").rename(wheels / f"{info.name}.record")


def save_files(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="%pyproject_save_files")
    for name in ("wheels", "buildroot", "listing", "modules"):
        parser.add_argument(name, type=Path)
    parser.add_argument("-l", dest="needs_licence", action="store_true")
    parser.add_argument("-L", "-M", action="store_true")
    parser.add_argument("globs", nargs="*")
    options = parser.parse_intermixed_args(words)
    globs = [glob for glob in options.globs if glob != "+auto"]
    site = options.buildroot / SITE

    entries: set[str] = set()
    modules: set[str] = set()
    for record in options.wheels.glob("*.record"):
        for name, *_ in csv.reader(record.read_text().splitlines()):
            top = name.split("/")[0]
            path = os.path.normpath(f"/{SITE}/{name}")
            if not (site / name).exists():
                continue
            if top.endswith(".dist-info"):
                is_licence = re.search("/licenses/|/(LICEN[CS]E|COPYING|NOTICE|AUTHORS)", name)
                entries |= {
                    f"%dir /{SITE}/{top}",
                    f"{'%license ' if is_licence else ''}{quoted(path)}",
                }
            elif top != ".." and any(
                fnmatch.fnmatchcase(top.split(".")[0], glob) for glob in globs
            ):
                entries.add(quoted(f"/{SITE}/{top}"))
                if top.endswith(".py"):
                    entries.add(f"%missingok /{SITE}/__pycache__/{top.removesuffix('.py')}.*.pyc")
                if name.endswith((".py", ".so")):
                    modules.add(name.split(".")[0].removesuffix("/__init__").replace("/", "."))
            elif "+auto" in options.globs:
                entries.add(f"{quoted(path)}" if "/man/" not in path else f"{path}*")

    for glob in globs:
        if not fnmatch.filter({module.split(".")[0] for module in modules}, glob):
            sys.exit(f"%pyproject_save_files: no installed module matches {glob}")
    if options.needs_licence and not any(entry.startswith("%license") for entry in entries):
        sys.exit("%pyproject_save_files -l: the wheel holds no licence file")
    options.listing.write_text("".join(f"{entry}\n" for entry in sorted(entries)))
    public = sorted(
        m for m in modules if all(p.isidentifier() and p[0] != "_" for p in m.split("."))
    )
    options.modules.write_text("".join(f"{module}\n" for module in public))


def quoted(path: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", path).replace("%", "%%") + '"'


def check_import(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="%py3_check_import")
    parser.add_argument("-f", dest="files", action="append", default=[], type=Path)
    parser.add_argument("-e", dest="excluded", action="append", default=[])
    parser.add_argument("-t", dest="top_only", action="store_true")
    parser.add_argument("modules", nargs="*")
    options = parser.parse_intermixed_args(words)
    names = " ".join(options.modules + [file.read_text() for file in options.files])
    modules = [
        module
        for module in names.replace(",", " ").split()
        if not (options.top_only and "." in module)
        and not any(fnmatch.fnmatchcase(module, glob) for glob in options.excluded)
    ]
    if not modules:
        sys.exit("no module is left to import")
    for module in modules:
        print("importing", module, file=sys.stderr)
        importlib.import_module(module)


def fix_shebangs(words: list[str]) -> None:
    interpreter, *places = words
    for place in map(Path, places):
        for file in place.rglob("*.py") if place.is_dir() else [place]:
            text = file.read_bytes()
            fixed = re.sub(rb"\A#!.*python[0-9.]*", b"#!" + os.fsencode(interpreter), text)
            if fixed != text:
                file.write_bytes(fixed)


COMMANDS = {
    "buildrequires": buildrequires,
    "check-import": check_import,
    "extras": extras,
    "fix-shebangs": fix_shebangs,
    "install": install,
    "save-files": save_files,
    "wheel": wheel,
}

if __name__ == "__main__":
    COMMANDS[sys.argv[1]](sys.argv[2:])
