#!/usr/bin/env python3
"""Runs a command under a container's seccomp profile, through libseccomp as runc does.

usage: under-seccomp.py PROFILE COMMAND...
"""

import ctypes
import json
import os
import sys

ALLOW, ERRNO = 0x7FFF0000, 0x50000
OPERATORS = {"SCMP_CMP_EQ": 4, "SCMP_CMP_MASKED_EQ": 7}


class Comparison(ctypes.Structure):
    _fields_ = (
        ("index", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("value", ctypes.c_uint64),
        ("second", ctypes.c_uint64),
    )


def action(name: str, errno: int) -> ctypes.c_uint32:
    actions = {"SCMP_ACT_ALLOW": ALLOW, "SCMP_ACT_ERRNO": ERRNO | errno}
    return ctypes.c_uint32(actions[name])


with open(sys.argv[1], encoding="utf-8") as file:
    profile = json.load(file)
library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(library.seccomp_init(action(profile["defaultAction"], 1)))
for rule in profile["syscalls"]:
    tests = [
        Comparison(it["index"], OPERATORS[it["op"]], it["value"], it.get("valueTwo", 0))
        for it in rule.get("args", [])
    ]
    array = (Comparison * len(tests))(*tests)
    verdict = action(rule["action"], rule.get("errnoRet", 1))
    for name in rule["names"]:
        number = library.seccomp_syscall_resolve_name(name.encode())
        # As runc does, this passes over a call that is newer than the library.
        if number >= 0:
            failure = library.seccomp_rule_add_array(
                rules, verdict, number, len(tests), array
            )
            assert not failure, name
assert not library.seccomp_load(rules)
os.execvp(sys.argv[2], sys.argv[2:])
