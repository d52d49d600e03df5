"""`tcompress config`, and its packages for CMake and pkg-config."""

import os
import subprocess

from c_plugin import require
from click.testing import CliRunner
from programs import EXAMPLES, config, run

from tcompress.cli import cli

PROJECT = """
cmake_minimum_required(VERSION 3.19)
project(solver CXX Fortran)
find_package(tcompress 0.0.1...<0.1 QUIET)
if(tcompress_FOUND)
  message(FATAL_ERROR "the upper end of a range was ignored")
endif()
find_package(tcompress 0.1...99 REQUIRED)
add_executable(cxx main.cpp)
target_link_libraries(cxx tcompress::tcompress)
add_executable(fortran main.f90)
target_link_libraries(fortran tcompress::fortran)
"""
CXX = '#include <tcompress.h>\nint main() { return tcz_close(tcz_create("a.tcz", nullptr)); }\n'
FORTRAN = "use tcompress\ntype(tcz_file) :: file\nif (tcz_flush(file) /= 0) print *, tcz_error()\nend\n"


def test_cmake_builds_cxx_and_fortran(prefix, tmp_path):
    require("cmake", "make", "c++", "gfortran")
    for name, text in {"CMakeLists.txt": PROJECT, "main.cpp": CXX, "main.f90": FORTRAN}.items():
        (tmp_path / name).write_text(text)
    (folder,) = config(prefix, "--cmake-dir")
    for arguments in (["-B", "build", f"-DCMAKE_PREFIX_PATH={folder}"], ["--build", "build"]):
        subprocess.run(["cmake", *arguments], cwd=tmp_path, check=True)
    run(tmp_path, "build/cxx")
    assert (tmp_path / "a.tcz").exists() and "never opened" in run(tmp_path, "build/fortran")


def test_pkg_config_gives_flags_that_link(prefix, tmp_path):
    require("pkg-config")
    (folder,) = config(prefix, "--pkg-config-dir")
    command = ["pkg-config", "--cflags", "--libs", "tcompress"]
    flags = subprocess.check_output(command, env=os.environ | {"PKG_CONFIG_PATH": folder}, text=True).split()
    subprocess.run(["cc", EXAMPLES / "heat.c", *flags], cwd=tmp_path, check=True)


def test_a_compiler_is_needed_only_once(prefix, tmp_path):
    config(prefix)
    first, later = (
        CliRunner().invoke(cli, ["config", "--libs", "--folder", str(each)], env={"CC": "absent-cc"})
        for each in (tmp_path, prefix)
    )
    assert (first.exit_code, first.stdout, later.exit_code) == (1, "", 0)
    assert "no C compiler 'absent-cc'" in first.stderr
