"""What a job on a tree did to each file, and in all."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tcompress.files.encode import FilePlan

Kind = Literal["archive", "copy", "link", "folder", "special"]
Status = Literal["encoded", "copied", "restored", "verified", "listed", "skipped", "ignored", "failed"]


@dataclass(frozen=True)
class FileOutcome:
    """One file of the packed tree. Paths are relative to their trees."""

    stored: str
    sources: list[str]  # several, if they are joined
    kind: Kind
    status: Status  # "skipped" if it was finished already, and "ignored" for a pipe, a socket or a device
    source_bytes: int = 0
    stored_bytes: int = 0
    error: str = ""
    verified: bool = False  # against its sources, now or earlier
    removed: list[str] = field(default_factory=list)  # the sources that this job deleted
    bounds: list[dict[str, Any]] = field(default_factory=list)  # each that some variable has, from `summarize_tree`
    notes: list[str] = field(default_factory=list)
    plan: FilePlan | None = None  # of a dry run


Report = Callable[[FileOutcome], None]


@dataclass(frozen=True)
class TreeResult:
    """True if nothing failed. Folders are listed only where they failed."""

    path: str  # of the packed tree
    ok: bool
    counts: dict[str, int]  # of the sources with each status, and of those "removed"
    source_bytes: int  # of all that did not fail
    stored_bytes: int
    ratio: float  # the first over the second
    files: list[FileOutcome]
    notes: list[str]  # such as the rules that matched nothing

    def __bool__(self) -> bool:
        return self.ok

    @property
    def failed(self) -> list[FileOutcome]:
        return [each for each in self.files if each.status == "failed"]

    @classmethod
    def of(cls, path: Path, outcomes: Iterable[FileOutcome], notes: Iterable[str] = ()) -> "TreeResult":
        files = [each for each in outcomes if each.kind != "folder" or each.status == "failed"]
        counts = Counter[str]()
        for each in files:
            counts.update({each.status: len(each.sources) or 1, "removed": len(each.removed)})
        good = [each for each in files if each.status != "failed"]
        before, after = sum(each.source_bytes for each in good), sum(each.stored_bytes for each in good)
        ratio, files = before / after if after else float("nan"), sorted(files, key=lambda each: each.stored)
        return cls(str(path), not counts["failed"], dict(+counts), before, after, ratio, files, list(notes))
