"""What a packed tree holds, and what it saved."""

from pathlib import Path

from tcompress.files.summary import summarize_file
from tcompress.files.trees.crew import Crew
from tcompress.files.trees.reading import Item, read_tree, sources_of
from tcompress.files.trees.results import FileOutcome, TreeResult
from tcompress.files.work import Work
from tcompress.sources.output import PathLike


def summarize_tree(path: PathLike) -> TreeResult:
    """List each file of a packed tree with its sources, sizes and bounds, decoding nothing.

    Args:
        path: What `encode_tree` wrote, a folder within that, or any folder of .tcz files.
    """
    tree = Path(path)
    items, _ = read_tree(tree)

    def describe(item: Item) -> list[FileOutcome]:
        item.require_present()
        size, bounds = item.size, []
        if item.kind == "archive":
            summary = summarize_file(tree / item.stored)
            size = summary.source_bytes or summary.raw_bytes
            bounds = list({repr(each.bounds): each.bounds for each in summary.variables if not each.exact}.values())
        described = item.stored, sources_of(tree, item), item.kind
        verified = bool(item.record and item.record.verified)
        return [FileOutcome(*described, "listed", size, item.size, verified=verified, bounds=bounds)]

    return TreeResult.of(tree, Crew(Work.of(1), "list", items).run(describe, items))
