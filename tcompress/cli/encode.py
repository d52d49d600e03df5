"""`tcompress encode`"""

import re
from functools import partial
from pathlib import Path
from typing import Any

import click

from tcompress.cli import options
from tcompress.cli.batch import Batch
from tcompress.cli.trees import run_on_tree
from tcompress.errors import InputError
from tcompress.files.inputs import as_paths
from tcompress.files.options import EVERY
from tcompress.files.revising.loosen import is_archive
from tcompress.files.trees.encode import encode_tree
from tcompress.files.trees.walk import is_tree
from tcompress.spec.tiers import checked_factors


def parse_chunks(text: str) -> dict[str, int] | tuple[int, ...]:
    """
    >>> parse_chunks("time=1, lev=10"), parse_chunks("1,90,180")
    ({'time': 1, 'lev': 10}, (1, 90, 180))
    """
    if "=" not in text:
        return options.parse_shape(text)
    chunks: dict[str, int] = {}
    for word in text.split(","):
        dim, _, length = map(str.strip, word.rpartition("="))
        if not dim or not length.isdecimal():
            raise ValueError(f"{word.strip()!r} is not a dimension with a length, as in time=1")
        if chunks.setdefault(dim, int(length)) != int(length):
            raise ValueError(f"there are two lengths for {dim}")
    return chunks


def parse_tiers(given: tuple[str, ...]) -> dict[str, tuple[float, ...] | None]:
    """
    >>> parse_tiers(("100, 10", "U,V=30", "T=none"))
    {'*': (100.0, 10.0), 'U': (30.0,), 'V': (30.0,), 'T': None}
    """
    tiers: dict[str, tuple[float, ...] | None] = {}
    for text in given:
        names, _, words = text.rpartition("=")
        if "=" in names:
            raise ValueError(f"{text!r} has several lists; repeat the option, as in --tiers U,V=100,10 --tiers T=30")
        numbers = [options.number(word) for word in re.split(r"[\s,]+", words.strip("()[], "))]
        factors = None if numbers == [None] else checked_factors(numbers)
        for name in options.split_names((names,)) or [EVERY]:
            if tiers.setdefault(name, factors) != factors:
                whose = name.replace(EVERY, "the whole file")
                raise ValueError(f"there are two lists for {whose}; write one, as in 100,10")
    return tiers


@click.command()
@options.paths_argument("sources")
@options.output_option("A .tcz file, a filtered .nc or .h5 file, or a folder.")
@options.bound_options
@click.option("--ratio", type=float, help="Find the tightest --range-error that reaches this ratio.")
@click.option(
    "--tiers",
    multiple=True,
    metavar="[VAR=]X,X",
    callback=options.parsed(parse_tiers),
    help="Multiples of the bounds, as in 100,10, at which the fields can also be read, from fewer bytes.",
)
@options.source_options
@click.option(
    "--chunks",
    metavar="DIM=N,...",
    callback=options.parsed(parse_chunks),
    help="A chunk's lengths, as in time=1,lev=10, or one for each axis, as in 1,90,180.",
)
@options.work_options
@click.option("--scheduler", metavar="ADDRESS", help="Encode on this Dask cluster, which sees the same files.")
@click.option("--policy", type=options.PATH, help="A TOML file of bounds, with rules for some files and variables.")
@click.option("--append", is_flag=True, help="Add the files to the joined archive that -o names.")
@click.option("--verify", is_flag=True, help="Measure each new file against its source.")
@click.option("--rm", "remove", is_flag=True, help="Verify, sync, and then delete each source that was compressed.")
@click.option("-n", "--dry-run", is_flag=True, help="Show what each variable would get, and write nothing.")
@options.overwrite_option
@options.json_option
def encode(sources: tuple[Path, ...], output: Path | None, policy: Path | None, as_json: bool, **given: Any) -> None:
    """Compress netCDF, HDF5, .npy or raw files, or a whole folder.

    Name at least one bound; all that are named hold. A bound is for every field, or, as in
    --abs-error T=0.01, for one variable, where it replaces the same option's value for the file.
    Coordinates, integers and small variables stay exact unless they are named.

    A folder is mirrored into the folder that -o names. Run the command again to resume it.
    A .tcz file is encoded again within looser bounds, which hold against its original.
    """
    flags = {name: given.pop(name) for name in ("verify", "remove", "dry_run", "overwrite")}
    append = given.pop("append")
    context, paths = click.get_current_context(), as_paths(sources)
    # An option's default must not override the policy.
    unset = {name for name in given if context.get_parameter_source(name) == click.core.ParameterSource.DEFAULT}
    keywords = options.as_keywords({name: value for name, value in given.items() if name not in unset})
    for path in paths:  # before any work, since a stray word is often an output or a variable's name
        if not path.exists():
            hint = "; the output goes after -o, and names in a list take commas" * (path != sources[0])
            raise InputError(f"there is no file {path}{hint}")
    if (scheduler := keywords.pop("scheduler", None)) and not flags["dry_run"]:
        from tcompress.plugins.dask import connect

        keywords["cluster"] = context.with_resource(connect(scheduler))
    # An engine may read a folder as one source, as ADIOS2 does.
    has_tree = any(is_tree(path) and not ("engine" in keywords and path.suffix) for path in paths)
    if append and (has_tree or flags["dry_run"] or output is None or output.is_dir()):
        raise InputError("--append takes files, an archive after -o, and no --dry-run")
    if output is None and (packed := next(filter(is_archive, paths), None)):
        raise InputError(f"{packed} is compressed already; to loosen its bounds, name the new file with -o")
    if not has_tree:
        Batch(as_json=as_json, append=append, **flags).run(paths, output, policy, keywords)
    elif output is None or output.suffix.lower() == ".tcz":
        raise InputError("a folder is mirrored into another; name that with -o, as in -o packed/")
    else:
        run_on_tree(partial(encode_tree, paths, output, policy=policy, **flags, **keywords), as_json, flags["dry_run"])
