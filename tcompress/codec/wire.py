"""The fields of a chunk's headers: counts, floats and byte strings, one after another."""

import math
import struct

from tcompress.errors import CorruptError

Buffer = bytes | memoryview


def counts(*values: int) -> bytes:
    """Write non-negative integers as LEB128."""
    if max(values, default=0) < 128:
        return bytes(values)
    out = bytearray()
    for value in values:
        while value > 127:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    return bytes(out)


def reals(*values: float) -> bytes:
    return struct.pack(f"<{len(values)}d", *values)


def sized(data: bytes) -> bytes:
    """Write a byte string after its length."""
    return counts(len(data)) + data


def require(condition: object, subject: str) -> None:
    """Refuse a chunk in which `subject` is not as the format says."""
    if not condition:
        raise CorruptError(f"the chunk has an invalid {subject}")


class Reader:
    """Reads what the functions above wrote, and never past the end."""

    def __init__(self, data: Buffer) -> None:
        self._data, self._position = memoryview(data), 0

    def take(self, size: int) -> memoryview:
        start, self._position = self._position, self._position + size
        require(self._position <= len(self._data), "length")
        return self._data[start : self._position]

    def count(self, limit: int, subject: str = "count", least: int = 0) -> int:
        """Read an integer from `least` to `limit`."""
        if self._position < len(self._data) and least <= (value := self._data[self._position]) <= min(limit, 127):
            self._position += 1
            return value
        value = shift = 0
        for byte in self._data[self._position : self._position + 10]:
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                break
        else:
            value = -1
        self._position += shift // 7
        require(least <= value <= limit, subject)
        return value

    def real(self) -> float:
        """Read a finite number."""
        return self.reals(1)[0]

    def reals(self, count: int) -> tuple[float, ...]:
        values = struct.unpack(f"<{count}d", self.take(8 * count))
        require(all(map(math.isfinite, values)), "number")
        return values

    def sized(self) -> memoryview:
        return self.take(self.count(len(self._data), "length"))

    def rest(self) -> memoryview:
        return self.take(len(self._data) - self._position)
