"""Prints this Python's release, and the version file of its torch, which is too slow to import."""

import sys

# The current folder may be a project that nobody has read.
sys.path = [it for it in sys.path if it]
print("python = '{}.{}{}'".format(*sys.version_info[:2], "t" * ("t" in sys.abiflags)))
for folder in sys.path:
    try:
        with open(folder + "/torch/version.py") as file:
            print(file.read())
        break
    except OSError:
        continue
