#!/usr/bin/python3 -B
"""The commands behind the profile's Python macros. It runs on the build root's own Python."""

import argparse
import csv
import email
import fnmatch
import importlib
import importlib.metadata
import json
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
CHANGES = Path(os.environ.get("RPM_BUILD_DIR", "/build/BUILD"), "pyproject-dependency-changes")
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
        wanted = [changed(it, is_for_build=True) for it in map(parse, texts)]
        self.ask_for_parsed([it for it in wanted if it and applies(it, self.extras)])

    def ask_for_python(self, requires_python: str) -> None:
        """Only a newer base can fix a Python that is too old, so its bound is asked for."""
        running = ".".join(map(str, sys.version_info[:3]))
        for bound in specifiers(requires_python):
            if bound.operator in (">=", "~=") and not bound.contains(running):
                self.ask([], [f"python3 >= {bound.version}"])
                sys.exit(0)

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


def specifiers(text: str) -> Any:
    return importlib.import_module("packaging.specifiers").SpecifierSet(text)


def changed(wanted: Any, is_for_build: bool) -> Any:
    """A requirement as %pyproject_patch_dependency leaves it, or None if that drops it."""
    for change in CHANGES.read_text().split() if CHANGES.exists() else []:
        name, action, *rest = change.split(":")
        if canonical(name) != canonical(wanted.name) or ("br_only" in rest and not is_for_build):
            continue
        if action == "ignore":
            return None
        is_upper, kept = action.endswith("upper"), []
        for bound in wanted.specifier if action != "drop_constraints" else []:
            if bound.operator in ("==", "===", "~="):
                kept += [f">={bound.version.removesuffix('.*')}"] if is_upper else []
            elif bound.operator[0] != ("<" if is_upper else ">"):
                kept.append(str(bound))
        if action.startswith("set_"):
            kept.append(("<" if is_upper else ">=") + rest[0])
        wanted.specifier = specifiers(",".join(kept))
    return wanted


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


def metadata_of(backend: Any, settings: dict[str, str] | None) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        if hasattr(backend, "prepare_metadata_for_build_wheel"):
            found = Path(folder, backend.prepare_metadata_for_build_wheel(folder, settings))
            return email.message_from_bytes((found / "METADATA").read_bytes())
        wheel = str(Path(folder, backend.build_wheel(folder, settings)))
        return next(iter(importlib.metadata.distributions(path=[wheel]))).metadata


def buildrequires(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="%pyproject_buildrequires")
    add = parser.add_argument
    add("-r", "--runtime", "-w", "-p", dest="runtime", action="store_true", default=True)
    add("-R", "--no-runtime", dest="runtime", action="store_false")
    add("-N", "--no-use-build-system", dest="build_system", action="store_false")
    add("-x", "--extras", action="append", default=[])
    add("-g", "--dependency-groups", dest="groups", action="append", default=[])
    add("-t", "--tox", action="store_true")
    add("-e", "--toxenv", action="append", default=[])
    add("-C", "--config-settings", dest="settings", action="append", default=[])
    add("-d", "--directory", default=".")
    add("files", nargs="*", type=Path)
    options = parser.parse_intermixed_args(words)
    os.chdir(options.directory)

    # Backends chat on standard output, which here carries the answer.
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    requirements = Requirements(output, ",".join(options.extras).split(","))
    if options.tox or options.toxenv:
        requirements.ask(["packaging", "pip", "tox", "tox-current-env"], ["python3dist(tox) >= 4"])
    else:
        requirements.ask(["packaging", "pip"])

    file = Path("pyproject.toml")
    project = tomllib.loads(file.read_text()) if file.exists() else {}
    if options.build_system:
        requirements.ask_for_python(project.get("project", {}).get("requires-python", ""))
        system = project.get("build-system", {"requires": ["setuptools", "wheel"]})
        requirements.ask_for(system["requires"])
        backend = load_backend(system)
        settings = dict(it.partition("=")[::2] for it in options.settings) or None
        if hasattr(backend, "get_requires_for_build_wheel"):
            requirements.ask_for(backend.get_requires_for_build_wheel(settings))
    if options.tox or options.toxenv:
        ask_for_tox(requirements, ",".join(options.toxenv))
    if options.build_system and options.runtime:
        metadata = metadata_of(backend, settings)
        requirements.ask_for_python(metadata.get("Requires-Python", ""))
        requirements.ask_for(metadata.get_all("Requires-Dist", []))
    for group in filter(None, ",".join(options.groups).split(",")):
        requirements.ask_for(group_members(project["dependency-groups"], group))
    for file in options.files:
        requirements.ask_for(listed_in(file.read_text(), file.parent))


def ask_for_tox(requirements: Requirements, environments: str) -> None:
    """Asks for what tox would install, and notes the extras that it would."""
    with tempfile.TemporaryDirectory() as folder:
        needs, extras, own = (Path(folder, name) for name in ("needs", "extras", "own"))
        command = [sys.executable, "-m", "tox", "-q", "-r", f"--print-deps-to={needs}"]
        command += [f"--print-extras-to={extras}", f"--no-provision={own}"]
        status = subprocess.call([*command, "-e", environments or f"py3{sys.version_info.minor}"])
        if own.exists():
            requirements.ask_for(json.loads(own.read_text()).get("requires", []))
        if status:
            sys.exit(0 if own.exists() else status)
        requirements.extras += extras.read_text().split()
        lines = list(listed_in(needs.read_text(), Path()))
        for project in (it for it in lines if it.startswith(".")):
            requirements.extras += re.findall(r"\w[\w.-]*", project)
        requirements.ask_for(it for it in lines if not it.startswith("."))


def listed_in(text: str, folder: Path) -> Iterator[str]:
    """The requirements in a file for `pip install -r`."""
    for line in re.sub(r"(?m)(^|\s)#.*|\\\n|--hash\S+|^-e\s*(?=\.)", "", text).splitlines():
        if included := re.match(r"\s*(?:-r|--requirement)[\s=]*(\S+)", line):
            file = folder / included[1]
            yield from listed_in(file.read_text(), file.parent)
        elif line.strip() and not line.lstrip().startswith("-"):
            yield line.strip()


def group_members(groups: dict[str, Any], name: str) -> Iterator[str]:
    for member in groups[name]:
        if isinstance(member, str):
            yield member
        else:
            yield from group_members(groups, member["include-group"])


def wheel(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="%pyproject_wheel")
    parser.add_argument("-d", "--directory", default=".")
    known, (wheels, *options) = parser.parse_known_args(words)
    os.chdir(known.directory)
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
        if CHANGES.exists():
            metadata = info / "METADATA"
            metadata.write_text(re.sub(r"(?m)^Requires-Dist: (.*)\n", change, metadata.read_text()))


def change(field: re.Match[str]) -> str:
    wanted = changed(parse(field[1]), is_for_build=False)
    return f"Requires-Dist: {wanted}\n" if wanted else ""


def save_files(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="%pyproject_save_files")
    for name in ("wheels", "buildroot", "listing", "modules"):
        parser.add_argument(name, type=Path)
    parser.add_argument("-l", "--assert-license", dest="needs_licence", action="store_true")
    parser.add_argument(
        "-L", "--no-assert-license", "-M", "--allow-no-modules", action="store_true"
    )
    parser.add_argument("globs", nargs="*")
    options = parser.parse_intermixed_args(words)
    globs = [glob for glob in options.globs if glob != "+auto"]
    site = options.buildroot / SITE

    entries: set[str] = set()
    modules: set[str] = set()
    tops: set[str] = set()
    for record in options.wheels.glob("*.record"):
        for name, *_ in csv.reader(record.read_text().splitlines()):
            top = name.split("/")[0]
            path = os.path.normpath(f"/{SITE}/{name}")
            if not (site / name).exists():
                continue
            if top.endswith(".dist-info"):
                is_licence = re.search("(?i)/.*(LICEN[CS]E|COPYING|NOTICE|AUTHORS)", name)
                entries |= {
                    f"%dir /{SITE}/{top}",
                    f"{'%license ' if is_licence else ''}{quoted(path)}",
                }
            elif top != ".." and any(
                fnmatch.fnmatchcase(top.split(".")[0], glob) for glob in globs
            ):
                entries.add(quoted(f"/{SITE}/{top}"))
                tops.add(top.split(".")[0])
                if top.endswith(".py"):
                    entries.add(f"%missingok /{SITE}/__pycache__/{top.removesuffix('.py')}.*.pyc")
                if name.endswith((".py", ".so")):
                    modules.add(name.split(".")[0].removesuffix("/__init__").replace("/", "."))
            elif "+auto" in options.globs:
                entries.add(f"{quoted(path)}" if "/man/" not in path else f"{path}*")

    for glob in globs:
        if not fnmatch.filter(tops, glob):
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


COMMANDS = {
    "buildrequires": buildrequires,
    "check-import": check_import,
    "extras": extras,
    "install": install,
    "save-files": save_files,
    "wheel": wheel,
}

if __name__ == "__main__":
    COMMANDS[sys.argv[1]](sys.argv[2:])
