"""How many threads a chunk may use, where the container decides how many chunks run at once."""

from collections.abc import Callable
from typing import Any, TypeVar

from tcompress.base.threads import worker_count

Result = TypeVar("Result")
_running: set[object] = set()


def with_share_of_cores(code: Callable[..., Result], *arguments: Any) -> Result:
    """Call an encoder or decoder with `workers`: the cores, divided among the chunks that are under way."""
    call = object()
    try:
        _running.add(call)
        return code(*arguments, workers=max(worker_count(None) // len(_running), 1))
    finally:
        _running.discard(call)
