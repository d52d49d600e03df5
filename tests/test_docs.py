"""The Python examples of each page run as they stand, in order, in an empty folder."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(examples(page)), "utf-8")
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_links_lead_to_files():
    broken = [
        (page.name, target)
        for page in (*PAGES, *ROOT.glob("formats/*.md"))
        for target in re.findall(r"\]\(([\w./-]+\.\w+)[#)]", page.read_text("utf-8"))
        if not (page.parent / target).exists()
    ]
    assert not broken
