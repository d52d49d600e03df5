"""Taking a root frame's payload apart, and putting it together again, with no checks."""

import json
import struct

from tcompress.container.format.compression import compress, decompress


def root_parts(payload):
    """Return the JSON, and the bytes after it."""
    raw = decompress(memoryview(payload))
    end = 4 + struct.unpack_from("<I", raw)[0]
    return json.loads(raw[4:end]), bytearray(raw[end:])


def root_payload(root, rest):
    text = json.dumps(root).encode()
    return compress(struct.pack("<I", len(text)) + text + rest, thorough=False)
