"""Gives a root's CPython the folder that its wheels lie in, which is the same for every version."""

import site
import sys
import sysconfig

if sys.prefix == sys.base_prefix:
    wheels, headers = f"{sys.prefix}/site-packages", f"{sys.prefix}/include/python"
    vars(sysconfig)["_INSTALL_SCHEMES"]["posix_prefix"].update(
        purelib=wheels, platlib=wheels, include=headers, platinclude=headers
    )
    site.addsitedir(wheels)
