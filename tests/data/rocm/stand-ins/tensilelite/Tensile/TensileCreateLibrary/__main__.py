"""Writes a few kernels in assembly, and links them in the order of a set, as the real one does."""

import argparse
import os
import subprocess
from pathlib import Path
from string import Template

import msgpack
import rocisa
import yaml

parser = argparse.ArgumentParser()
parser.add_argument("logic", type=Path)
parser.add_argument("output", type=Path)
parser.add_argument("language", choices=["HIP"])
parser.add_argument("--architecture", required=True)
parser.add_argument("--cxx-compiler", default=os.getenv("TENSILE_ROCM_ASSEMBLER_PATH"))
parser.add_argument("--offload-bundler", type=Path)
parser.add_argument("--jobs", type=int)
parser.add_argument("--library-format", choices=["msgpack"])
options = parser.parse_args()

kernel = Template(Path(__file__).with_name("kernel.s").read_text())
names = set(yaml.safe_load((options.logic / "kernels.yaml").read_text()))
library = options.output / "library"
library.mkdir(parents=True, exist_ok=True)
index = []
for arch in filter(None, options.architecture.split(";")):
    processor = arch.split(":")[0]
    clang = [options.cxx_compiler, "--target=amdgcn-amd-amdhsa", f"-mcpu={arch}"]
    accumulators = ".amdhsa_accum_offset 4" if processor.startswith("gfx9") else ""
    source = options.output / "kernels.s"
    source.write_text(
        "".join(
            kernel.substitute(name=name, end=rocisa.end(), accumulators=accumulators)
            for name in names
        )
    )
    code = library / f"Kernels.so-000-{arch.replace(':', '-')}.hsaco"
    subprocess.run([*clang, "-nogpulib", source, "-o", code], check=True)
    table = library / f"TensileLibrary_lazy_{processor}.dat"
    table.write_bytes(msgpack.packb(list(names)))
    index.append(table.name)
(library / "TensileLiteLibrary_lazy_Mapping.dat").write_bytes(msgpack.packb(index))
