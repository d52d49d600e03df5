"""Which sources go into which file of the packed tree."""

import itertools
import json
import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tcompress.files.keywords import FileKeywords
from tcompress.files.options import Layered
from tcompress.files.policy.rules import Policy, Rule, merged
from tcompress.files.trees.manifest import Manifest, ManifestLine
from tcompress.files.trees.names import archive_of, mirrored
from tcompress.files.trees.results import FileOutcome, Kind
from tcompress.files.trees.walk import TreeEntry
from tcompress.sources.formats.registry import RAW
from tcompress.sources.formats.suffixes import format_of_suffix
from tcompress.sources.joined import natural_order
from tcompress.spec.keywords import declared


@dataclass(frozen=True)
class FileJob:
    stored: str
    kind: Kind
    entries: Sequence[TreeEntry]
    keywords: Mapping[str, Any] = field(default_factory=dict)

    @property
    def sources(self) -> list[str]:
        return [entry.path for entry in self.entries]

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries)

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords as the manifest holds them: without defaults, and with the order of the variables' values."""
        defaults = {name: each.doc.default for name, each in declared(FileKeywords).items()}
        given = {
            name: list(value.items()) if isinstance(value, Layered) else value
            for name, value in self.keywords.items()
            if not isinstance(value, str | Layered) or (value and value != defaults.get(name))
        }
        return json.loads(json.dumps(given, default=_plain))

    def failure(self, error: str) -> FileOutcome:
        return FileOutcome(self.stored, self.sources, self.kind, "failed", self.size, error=error)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def plan_jobs(entries: Iterable[TreeEntry], policy: Policy, manifest: Manifest, root: Path) -> list[FileJob]:
    """Return a job for each file and link, or for each series of files that are to be joined."""
    jobs: list[FileJob] = []
    series: dict[tuple[str, tuple[Rule, ...]], list[TreeEntry]] = {}
    keywords_of: dict[tuple[Rule, ...], dict[str, Any]] = {}
    sealed = {stored for stored, record in manifest.records.items() if _is_sealed(record, manifest, root)}
    remains: dict[str, list[TreeEntry]] = {}
    for entry in entries:
        rules, owner = policy.rules_for(entry.path), manifest.owner(entry.path)
        keywords = keywords_of.get(rules) or keywords_of.setdefault(rules, merged(rules))
        if owner and owner.stored in sealed:
            remains.setdefault(owner.stored, []).append(entry)
        elif not _is_encoded(entry, keywords):
            jobs.append(FileJob(mirrored(entry.path), "link" if entry.kind == "link" else "copy", [entry]))
        else:
            folder = posixpath.dirname(entry.path) if "concat" in keywords else entry.path
            series.setdefault((folder, rules), []).append(entry)
    for stored, members in remains.items():
        jobs.append(FileJob(stored, "archive", members, keywords_of[policy.rules_for(members[0].path)]))
    taken = {job.stored for job in jobs} | {archive_of(entry.path) for each in series.values() for entry in each}
    for (_, rules), members in series.items():
        if len(members) == 1:
            alone = {name: value for name, value in keywords_of[rules].items() if name != "concat"}
            jobs.append(FileJob(archive_of(members[0].path), "archive", members, alone))
            continue
        by_path = {Path(entry.path): entry for entry in members}
        members = [by_path[path] for path in natural_order(by_path)]
        jobs.append(FileJob(_joined_name(members, manifest, taken), "archive", members, keywords_of[rules]))
        taken.add(jobs[-1].stored)
    return jobs


def _is_encoded(entry: TreeEntry, keywords: Mapping[str, Any]) -> bool:
    """A file that is named like a source, but is none, has most likely been damaged: encoding it will say so."""
    if entry.kind == "link" or keywords.get("copy"):
        return False
    is_described = "shape" in keywords or "engine" in keywords
    return entry.kind == "archive" or is_described or format_of_suffix(Path(entry.path)) not in (None, RAW)


def _is_sealed(record: ManifestLine, manifest: Manifest, root: Path) -> bool:
    """Tell whether an archive is the only copy of a source, and so can be neither redone nor replaced."""
    if record.kind != "archive" or not (manifest.tree / record.stored).exists():
        return False
    return record.removed or not all(os.path.lexists(root / path) for path in manifest.owned(record))


def _joined_name(members: Sequence[TreeEntry], manifest: Manifest, taken: set[str]) -> str:
    """Keep the name that a series has, unless that archive holds other files too."""
    paths = {entry.path for entry in members}
    owners = {owner.stored: owner for entry in members if (owner := manifest.owner(entry.path))}
    for stored, owner in owners.items():
        if stored not in taken and manifest.owned(owner).keys() <= paths:
            return stored
    stem = posixpath.join(posixpath.dirname(members[0].path), shared_stem([Path(each.path).stem for each in members]))
    stem += "" if stem.endswith("/") or not stem else "."
    names = (archive_of(f"{stem}joined{f'-{number}' * (number > 1)}") for number in itertools.count(1))
    return next(name for name in names if name not in taken and name not in manifest.records)


def shared_stem(stems: Sequence[str]) -> str:
    """
    >>> shared_stem(["ocean_1990", "ocean_1991"])
    'ocean'
    """
    return os.path.commonprefix(stems).rstrip("0123456789_-.:")  # noqa: RUF071  (these are names, not paths)
