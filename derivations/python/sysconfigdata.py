# Appended to CPython's record of its own build. Extensions get the same options under every
# version, and none of conda's folders.
import os

_flags = "-O2 -DNDEBUG -fwrapv -Wall"
_settings = globals()["build_time_vars"]
_settings.update(
    CC="gcc",
    CXX="g++",
    CFLAGS=_flags,
    CPPFLAGS="",
    OPT=_flags,
    LDFLAGS="",
    LDSHARED="gcc -pthread -shared",
    LDCXXSHARED="g++ -pthread -shared",
    INCLUDEPY=_settings["prefix"] + "/include/python",
    CONFINCLUDEPY=_settings["prefix"] + "/include/python",
    EXT_SUFFIX=os.environ.get("SPECNIX_EXT_SUFFIX", _settings["EXT_SUFFIX"]),
)
