"""The names in a packed tree. Paths are text, relative to the tree's root, which is "."."""

import posixpath
import re

ROOT = "."
SUFFIX = ".tcz"
OWN_FOLDER = ".tcompress"  # in the root: the manifest, and the drafts of running jobs
KEPT = ".kept"
# A name that would pass for one of ours gains a suffix, as does any that would then pass for such a name.
_RESERVED = re.compile(r"(\.tcz|\A\.tcompress)(\.kept)*\Z", re.IGNORECASE)


def mirrored(path: str) -> str:
    """Return where a folder, a link or a copied file lies in the packed tree.

    >>> mirrored("a/README"), mirrored("a/x.nc.tcz"), mirrored("a/x.tcz.kept")
    ('a/README', 'a/x.nc.tcz.kept', 'a/x.tcz.kept.kept')
    """
    return "/".join(name + KEPT if _RESERVED.search(name) else name for name in path.split("/"))


def unmirrored(path: str) -> str:
    return "/".join(name.removesuffix(KEPT) if _RESERVED.search(name) else name for name in path.split("/"))


def archive_of(path: str) -> str:
    folder, name = posixpath.split(path)
    return posixpath.join(mirrored(folder), name + SUFFIX)


def source_beside(stored: str, name: str) -> str:
    """Return the path of a source, given its name and the path of what stands for it."""
    return posixpath.join(unmirrored(posixpath.dirname(stored)), name)


def folder_of(path: str) -> str:
    return posixpath.dirname(path) or ROOT
