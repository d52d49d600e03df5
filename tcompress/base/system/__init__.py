"""The calls that POSIX and Windows spell differently. `posix` and `windows` define the same names."""

import sys

if sys.platform == "win32":
    from tcompress.base.system import windows as system
else:
    from tcompress.base.system import posix as system

__all__ = ["system"]
