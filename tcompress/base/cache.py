"""A cache that is limited by its values' sizes, for any number of threads."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Cache:
    """Keeps the values used last, up to a total size."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._items: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if key not in self._items:
                return None
            self._items.move_to_end(key)
            return self._items[key][0]

    def put(self, key: Hashable, value: Value, size: int) -> Value:
        """Keep a value. The newest stays whatever its size: its user holds it anyway."""
        with self._lock:
            self._room += self._items.pop(key, (None, 0))[1] - size
            while self._room < 0 and self._items:
                self._room += self._items.popitem(last=False)[1][1]
            self._items[key] = value, size
        return value

    def clear(self) -> None:
        with self._lock:
            self._room += sum(size for _, size in self._items.values())
            self._items.clear()
