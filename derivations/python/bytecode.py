"""Fills /out with the bytecode of the root's wheels, less the parts that a build does not import."""

import importlib.util
import py_compile
import re
import sysconfig
from pathlib import Path

UNUSED = re.compile(
    r"/(tests?|_dynamo|_inductor|onnx|testing/_internal|distributed/\w+)/"
)

for source in map(str, sorted(Path(sysconfig.get_path("purelib")).rglob("*.py"))):
    if not UNUSED.search(source):
        place = "/out" + importlib.util.cache_from_source(source)
        mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
        # A file that does not compile is a template, or is for another Python.
        py_compile.compile(source, place, invalidation_mode=mode, quiet=2)
