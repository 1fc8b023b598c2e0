#!/usr/bin/python3 -B
"""specnix-wheel: makes a wheel that was just built fit to ship.

It names torch and CUDA in the version and the requirements, and drops the build's search paths.
auditwheel then bundles other libraries, and gives the tag only if the symbols earn it.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

PLATFORM = "manylinux_2_28_x86_64"
TOOLKIT = Path("/usr/local/cuda/lib64")
COMPILER_LIBRARIES = "/usr/lib/old-glibc/lib"
# The libraries of CUDA that PyPI has, each with its project's name less `nvidia-`.
CUDA_PROJECTS = {
    "cublas(Lt)?": "cublas",
    "cudart": "cuda-runtime",
    "cufftw?": "cufft",
    "cupti": "cuda-cupti",
    "curand": "curand",
    "cusolver": "cusolver",
    "cusparse": "cusparse",
    "npp.*": "npp",
    "nvJitLink": "nvjitlink",
    "nvjpeg": "nvjpeg",
    "nvrtc": "cuda-nvrtc",
}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_elf(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(4) == b"\x7fELF"


class Binary:
    def __init__(self, file: Path) -> None:
        self.file = file
        facts = output_of("readelf", "--dynamic", "--sections", "--wide", file)
        self.needed: list[str] = re.findall(r"\(NEEDED\).*\[(.*)\]", facts)
        paths = re.findall(r"\((?:RPATH|RUNPATH)\).*\[(.*)\]", facts)
        self.search_path: list[str] = [
            folder for path in paths for folder in path.split(":")
        ]
        self.has_gpu_code = " .nv_fatbin " in facts

    def search_only(self, more: list[str]) -> None:
        """Keeps the folders that move with the file, and adds some."""
        own = [it for it in self.search_path if it.startswith(("$ORIGIN", "${ORIGIN}"))]
        folders = list(dict.fromkeys(own + more))
        if folders != self.search_path:
            change = (
                ["--set-rpath", ":".join(folders)] if folders else ["--remove-rpath"]
            )
            output_of("patchelf", *change, self.file)


def cuda_wheels(sonames: list[str], cuda: str) -> dict[str, str]:
    """The requirement that gives each of CUDA's libraries, and the folder that it puts it in."""
    major, found = cuda.partition(".")[0], {}
    for soname in sonames:
        for pattern, project in CUDA_PROJECTS.items():
            if match := re.fullmatch(
                rf"lib(?:{pattern})\.so\.(?P<version>\d+)", soname
            ):
                # Since CUDA 13 the projects' names have no release, and they share a folder.
                is_old = int(major) < 13
                name = f"nvidia-{project}-cu{major}" if is_old else f"nvidia-{project}"
                folder = project.replace("-", "_") if is_old else f"cu{major}"
                found[f"{name}=={match['version']}.*"] = f"nvidia/{folder}/lib"
    return found


def restate(tree: Path, local: str, requirements: list[str]) -> None:
    """Adds a local version and requirements to an unpacked wheel."""
    (info,) = tree.glob("*.dist-info")
    head, gap, description = (info / "METADATA").read_bytes().partition(b"\n\n")
    lines = head.decode().rstrip("\n").split("\n")
    at = next(at for at, line in enumerate(lines) if line.startswith("Version:"))
    addition = local and ("." if "+" in lines[at] else "+") + local
    lines[at] = lines[at].rstrip() + addition
    lines += [f"Requires-Dist: {it}" for it in requirements]
    (info / "METADATA").write_bytes(
        "\n".join(lines).encode() + (gap or b"\n") + description
    )
    for folder in (info, info.with_suffix(".data")):
        if folder.exists():
            folder.rename(tree / f"{folder.stem}{addition}{folder.suffix}")


def outside(sonames: set[str]) -> list[str]:
    """Those that CUDA or another wheel brings."""
    tops = (TOOLKIT, sysconfig.get_path("platlib"))
    brought = {name for top in tops for _, _, files in os.walk(top) for name in files}
    return sorted(sonames & (brought | {"libcuda.so.1", "libnvidia-ml.so.1"}))


def finish(options: argparse.Namespace, work: Path) -> None:
    output_of("wheel", "unpack", "--dest", work, options.wheel)
    (tree,) = work.iterdir()
    binaries = [
        Binary(it) for it in sorted(tree.rglob("*")) if it.is_file() and is_elf(it)
    ]
    # Some projects ship their kernels as sources, and compile them on first use.
    compiles_later = not binaries and any(tree.rglob("*.cu"))
    if (
        options.gpu_code
        and not compiles_later
        and not any(it.has_gpu_code for it in binaries)
    ):
        sys.exit(
            "error: the sources have CUDA files, and the wheel has no GPU code. Turn the project's"
            " CUDA on with --env or --config-setting, or build for the CPU with `--cuda none`"
        )

    requirements = {f"torch=={options.torch}.*"} if options.torch else set()
    for binary in binaries:
        wheels = cuda_wheels(binary.needed, options.cuda) if options.cuda else {}
        requirements.update(wheels)
        # torch has loaded CUDA's libraries before any extension.
        folders = [] if options.torch else sorted(wheels.values())
        up = [os.path.relpath(tree / it, binary.file.parent) for it in folders]
        binary.search_only([f"$ORIGIN/{it}" for it in up])
    local = f"cu{options.cuda.replace('.', '')}" if options.cuda else ""
    restate(
        tree,
        local + (f"torch{options.torch}" if options.torch else ""),
        sorted(requirements),
    )

    output_of("wheel", "pack", "--dest-dir", work, tree)
    (packed,) = work.glob("*.whl")
    options.folder.mkdir(parents=True, exist_ok=True)
    if packed.name.endswith("-any.whl") and not binaries:
        shutil.copy(packed, options.folder)
        return
    left_out = outside({soname for it in binaries for soname in it.needed})
    command = [
        "auditwheel",
        "repair",
        "--plat",
        PLATFORM,
        "--only-plat",
        "-w",
        options.folder,
    ]
    command += [f"--exclude={it}" for it in left_out]
    variables = {**os.environ, "LD_LIBRARY_PATH": COMPILER_LIBRARIES}
    sys.exit(subprocess.run([*command, packed], check=False, env=variables).returncode)


def main() -> None:
    parser = argparse.ArgumentParser(prog="specnix-wheel")
    parser.add_argument("wheel", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--torch")
    parser.add_argument("--cuda")
    parser.add_argument("--gpu-code", action="store_true")
    with tempfile.TemporaryDirectory() as work:
        finish(parser.parse_args(), Path(work))


if __name__ == "__main__":
    main()
