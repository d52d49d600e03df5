"""The metadata files of a store's groups and arrays."""

import json
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tcompress.errors import InputError
from tcompress.sources.formats.zarr.codecs import Document
from tcompress.sources.formats.zarr.members import StoreMembers
from tcompress.sources.formats.zarr.store import NODE_FILES
from tcompress.sources.model import Attrs

ROOT_ARRAY = "data"  # the name of an array that is its store's root, as of that in a .npy file
V3_FILE, V2_ARRAY, V2_ATTRS, V2_CONSOLIDATED = "zarr.json", ".zarray", ".zattrs", ".zmetadata"


@dataclass(frozen=True)
class Node:
    path: str  # the root's is ""
    document: Document
    attrs: Attrs
    is_array: bool

    @property
    def name(self) -> str:
        return self.path or ROOT_ARRAY

    @property
    def folder(self) -> str:
        return self.path + "/" * bool(self.path)


def nodes_of(members: StoreMembers) -> Iterator[Node]:
    """Yield the groups and arrays, parents first. Where a folder has metadata of both formats, format 3 counts."""
    paths = {posixpath.dirname(name) for name in members.sizes if posixpath.basename(name) in NODE_FILES}
    arrays: set[str] = set()
    for path in sorted(paths):
        if arrays.isdisjoint(_ancestors(path)):
            node = _node(members, path)
            arrays |= {path} if node.is_array else set()
            yield node


def _node(members: StoreMembers, path: str) -> Node:
    def load(own: str) -> Document:
        name = posixpath.join(path, own)
        return parsed(name, members.read(name)) if name in members.sizes else {}

    load(V2_CONSOLIDATED)  # It is rewritten on decoding, which is too late to find that it does not parse.
    if document := load(V3_FILE):
        return Node(path, document, document.get("attributes") or {}, document.get("node_type") == "array")
    document = load(V2_ARRAY)
    return Node(path, document, load(V2_ATTRS), bool(document))


def parsed(name: str, text: bytes) -> Document:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the store's {name} does not parse: {error}") from error
    if not isinstance(document, dict):
        raise InputError(f"the store's {name} is no JSON object")
    return document


def _ancestors(path: str) -> Iterator[str]:
    while path:
        yield (path := posixpath.dirname(path))


class Metadata:
    """Changes the metadata in a store's folder, and every consolidated copy of it. Each file is written once."""

    def __init__(self, root: Path) -> None:
        self._root, self._documents, self._changed = root, dict[str, Document](), set[str]()

    def is_array(self, path: str) -> bool:
        return self._load(path, V3_FILE)[1].get("node_type") == "array" or bool(self._load(path, V2_ARRAY)[1])

    def change_attrs(self, path: str, change: Callable[[Attrs], Attrs]) -> None:
        for name, document in self._v3_copies(path):
            document["attributes"] = change(document.get("attributes") or {})
            self._changed.add(name)
        for name, attrs in self._v2_copies(path, V2_ATTRS):
            changed = change(dict(attrs))
            attrs.clear()
            attrs.update(changed)
            self._changed.add(name)

    def change_array(self, node: Node, entries: Document) -> None:
        is_v3 = node.document["zarr_format"] == 3
        for name, document in self._v3_copies(node.path) if is_v3 else self._v2_copies(node.path, V2_ARRAY):
            document.update(entries)
            self._changed.add(name)

    def save(self) -> None:
        for name in self._changed:
            (self._root / name).write_text(json.dumps(self._documents[name], indent=2))

    def _load(self, group: str, own: str) -> tuple[str, Document]:
        if (name := posixpath.join(group, own)) not in self._documents:
            file = self._root / name
            self._documents[name] = parsed(name, file.read_bytes()) if file.is_file() else {}
        return name, self._documents[name]

    def _v3_copies(self, path: str) -> Iterator[tuple[str, Document]]:
        if (own := self._load(path, V3_FILE))[1]:
            yield own
        for group in _ancestors(path):
            name, document = self._load(group, V3_FILE)
            listed = (document.get("consolidated_metadata") or {}).get("metadata", {})
            if (key := path[len(group) :].lstrip("/")) in listed:
                yield name, listed[key]

    def _v2_copies(self, path: str, own: str) -> Iterator[tuple[str, Document]]:
        if self._load(path, V2_ARRAY)[1]:
            yield self._load(path, own)
        for group in (path, *_ancestors(path)):
            name, document = self._load(group, V2_CONSOLIDATED)
            listed, key = document.get("metadata", {}), path[len(group) :].lstrip("/")
            if posixpath.join(key, V2_ARRAY) in listed:
                yield name, listed.setdefault(posixpath.join(key, own), {})
