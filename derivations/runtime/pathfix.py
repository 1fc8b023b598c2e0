#!/usr/bin/python3 -B
"""Fedora's pathfix.py: points the first line of Python scripts at one interpreter."""

import argparse
import os
import re
import shutil
from pathlib import Path

parser = argparse.ArgumentParser(prog="pathfix.py")
parser.add_argument("-i", dest="interpreter", required=True)
parser.add_argument("-a", dest="added_flags", default="")
parser.add_argument("-k", dest="keeps_flags", action="store_true")
parser.add_argument("-n", dest="backs_up", action="store_false")
parser.add_argument("-p", dest="keeps_times", action="store_true")
parser.add_argument("places", nargs="+", type=Path)
options = parser.parse_intermixed_args()


def fix(file: Path) -> None:
    text, before = file.read_bytes(), file.stat()
    line = re.match(rb"#![^\n]*?python[0-9.]*(?: +-(\w+))?([^\n/]*)(?=\n|\Z)", text)
    if not line:
        return
    own, rest = (line[1] or b"", line[2].rstrip()) if options.keeps_flags else (b"", b"")
    flags = os.fsencode(options.added_flags) + own
    first = b"#!" + os.fsencode(options.interpreter) + (b" -" + flags if flags else b"") + rest
    if first == line[0]:
        return
    if options.backs_up:
        shutil.copy2(file, f"{file}~")
    file.unlink()
    file.write_bytes(first + text[line.end() :])
    file.chmod(before.st_mode)
    if options.keeps_times:
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


for place in options.places:
    for path in place.rglob("*.py") if place.is_dir() else [place]:
        if not path.is_symlink() and not path.is_dir():
            fix(path)
