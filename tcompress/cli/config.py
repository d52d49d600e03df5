"""`tcompress config`: what a C, C++ or Fortran program is built with."""

import os
import sys
from pathlib import Path

import click


@click.command()
@click.option("--cflags", is_flag=True, help="The C or C++ compiler's flags.")
@click.option("--libs", is_flag=True, help="The linker's flags, which go after your own files.")
@click.option("--fortran", is_flag=True, help="The source of the Fortran module, which goes before your own files.")
@click.option("--mpi", is_flag=True, help="With --fortran, also that of the module for MPI.")
@click.option("--cmake-dir", is_flag=True, help="The folder for CMake's tcompress_DIR.")
@click.option("--pkg-config-dir", is_flag=True, help="The folder for PKG_CONFIG_PATH.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="The prefix for include/ and lib/; by default, one with your other applications' settings.",
)
def config(
    cflags: bool, libs: bool, fortran: bool, mpi: bool, cmake_dir: bool, pkg_config_dir: bool, folder: Path | None
) -> None:
    """Print what a C, C++ or Fortran program is built with.

    The library is compiled when it is first asked for. Without options, this prints the folder that holds it.

    \b
    cc solver.c $(tcompress config --cflags --libs)
    gfortran $(tcompress config --fortran) solver.f90 $(tcompress config --libs)
    """
    if os.name != "posix":
        raise click.ClickException("the library for C and Fortran needs a POSIX system")
    from tcompress.capi import build

    # A shell would split macOS's usual "Application Support" in two.
    prefix = (
        folder or build.own_prefix(Path(click.get_app_dir("tcompress", force_posix=sys.platform == "darwin"), "c"))
    ).absolute()
    if (cflags or libs or fortran) and len(str(prefix).split()) > 1:
        raise click.ClickException(f"a shell would split {prefix} at its spaces: name another with --folder")
    build.build(prefix)
    words = [
        *[f"-I{prefix / 'include'}"] * cflags,
        *[prefix / "include/tcompress.f90"] * fortran,
        *[prefix / "include/tcompress_mpi.f90"] * (fortran and mpi),
        *[f"-L{prefix / 'lib'}", "-ltcompress", "-lpthread"] * libs,
        *[prefix / build.CMAKE_FOLDER] * cmake_dir,
        *[prefix / build.PKG_CONFIG_FOLDER] * pkg_config_dir,
    ]
    click.echo(" ".join(map(str, words or [prefix])))
