"""Decodes every frozen file, and fails unless each gives the manifest's bits. It needs no pytest, for emulators."""

import platform
import sys

import frozen

if __name__ == "__main__":
    manifest, differing = frozen.manifest(), 0
    for name, expected in manifest.items():
        is_same = frozen.fingerprints(frozen.read(name)) == expected
        differing += not is_same
        print("same   " if is_same else "DIFFERS", name, flush=True)
    print(f"{len(manifest) - differing} of {len(manifest)} are the same on {sys.platform}, {platform.machine()}")
    sys.exit(bool(differing))
