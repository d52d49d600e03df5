"""The manual's examples run, its commands and policies parse, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from tcompress.cli import cli
from tcompress.files.policy.reading import read_policy

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md", ROOT / "datasets/README.md", *sorted(ROOT.glob("formats/*.md"))]
CODE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def name(page):
    return page.relative_to(ROOT).as_posix()


def code(page, *languages):
    return [text for language, text in CODE.findall(page.read_text("utf-8")) if language in languages]


def pages_with(*languages):
    return pytest.mark.parametrize("page", [page for page in MANUAL if code(page, *languages)], ids=name)


def prose(page):
    return CODE.sub("", page.read_text("utf-8"))


def links(page):
    """Return the file and the anchor of each link within the repository."""
    found = re.findall(r"\]\(([\w./-]*)(?:#([^)]+))?\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """Return the anchors of the headings, as GitHub spells them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages_with("python")
def test_the_examples_run_in_order_in_an_empty_folder(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(code(page, "python")), "utf-8")
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_commands_parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs.csv").touch()
    text = "".join(block for page in MANUAL for block in code(page, "", "sh"))
    lines = re.findall(r"^ *tcompress (.*?)(?: > \S+)?$", text, re.MULTILINE)
    assert lines
    for line in lines:
        command, words = cli, shlex.split(line, comments=True)
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        assert command, line
        command.make_context(line, words).close()


@pages_with("toml")
def test_the_policies_are_valid(page):
    assert all(read_policy(tomllib.loads(text)).rules for text in code(page, "toml"))


def test_links_lead_to_files_and_headings():
    broken = [
        (name(page), target.name, anchor)
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_source_names_only_pages_that_exist():
    sources = [path for path in ROOT.glob("tcompress/**/*") if path.suffix in (".py", ".c", ".h", ".f90")]
    named = {
        page for path in sources for page in re.findall(r"\b(?:docs|formats)/[\w/-]+\.md", path.read_text("utf-8"))
    }
    assert named
    assert not [page for page in named if not (ROOT / page).exists()]


def test_the_readme_leads_to_every_page():
    assert not set(MANUAL[1:]) - {target for target, _ in links(MANUAL[0])}
