"""Which variables the names in an expression mean."""

import difflib
import posixpath
from collections import defaultdict
from collections.abc import Collection

from tcompress.errors import InputError
from tcompress.sources.model import listing
from tcompress.spec.derived.syntax import BARE, parse


class Names:
    """A name is looked up in a variable's own group, then in the groups above, and then anywhere.

    So one expression serves every group that has its variables, as the blocks of a refined mesh do.
    """

    def __init__(self, paths: Collection[str]) -> None:
        self._paths, self._by_base = paths, defaultdict[str, list[str]](list)
        for path in paths:
            self._by_base[posixpath.basename(path)].append(path)

    def meant(self, word: str, near: str) -> list[str]:
        """Return the variables that a word may mean, as seen from the variable `near`."""
        groups = near.split("/")[:-1] * (not word.startswith("/"))
        for depth in range(len(groups), -1, -1):
            if (path := "/".join([*groups[:depth], word.lstrip("/")])) in self._paths:
                return [path]
        return self._by_base.get(word) or [*self._paths] * (word == BARE and len(self._paths) == 1)

    def find(self, word: str, near: str) -> str:
        if len(found := self.meant(word, near)) == 1:
            return found[0]
        if found:
            raise InputError(f"{word} may be {listing(found, 4)}; write one's path in backquotes, as in `{found[0]}`")
        lowered = {name.lower(): name for name in self._by_base}
        close = [lowered[name] for name in difflib.get_close_matches(word.lower(), lowered)]
        hint = f"did you mean {' or '.join(close)}?" if close else f"there are: {listing(list(self._paths), 20)}"
        raise InputError(f"there is no variable {word}; {hint}")

    def used(self, text: str, near: str) -> dict[str, str]:
        """Return the variable for each of an expression's names that means just one."""
        meanings = {name.value: self.meant(name.value, near) for name in parse(text).names()}
        return {word: found[0] for word, found in meanings.items() if len(found) == 1}
