"""On Linux these tests run under an imitation of Windows. `.ci/wine` runs them with Windows' own Python."""

import sys

import pytest


@pytest.fixture(autouse=True)
def on_windows(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    if sys.platform == "linux":
        import imitation

        imitation.imitate_windows(monkeypatch)
    elif sys.platform != "win32":
        pytest.skip("the imitation of Windows needs Linux's list of open files")
