"""Builds the C plugin, and runs other programs with it."""

import os
import shlex
import shutil
import subprocess

import pytest
from click.testing import CliRunner

from tcompress.cli import cli


def require(*programs):
    if absent := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"{', '.join(absent)} not installed")


def install(folder):
    """Return a function that runs a program with the plugin, and skips the test if there is no such program."""
    require("cc")
    installed = CliRunner().invoke(cli, ["plugin", "install", "--folder", str(folder)])
    assert installed.exit_code == 0, installed.output
    name, _, value = shlex.split(installed.stdout)[1].partition("=")

    def run(*command, check=True, **keywords):
        require(command[0])
        done = subprocess.run(command, env=os.environ | {name: value}, capture_output=True, text=True, **keywords)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    return run


def options(*words):
    return CliRunner().invoke(cli, ["plugin", "options", *words]).stdout.strip()
