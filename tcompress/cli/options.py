"""Options that several commands share."""

import glob
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from tcompress.base.system import system
from tcompress.files.keywords import FileKeywords
from tcompress.files.labels.dates import DATE
from tcompress.files.options import EVERY, option
from tcompress.sources.formats.zarr import store
from tcompress.spec.bound_kinds import KINDS
from tcompress.spec.keywords import declared
from tcompress.spec.options import Effort, Method

Decorator = Callable[[Any], Any]
PATH = click.Path(path_type=Path, readable=False)
HELP = {name: keyword.doc.text for name, keyword in declared(FileKeywords).items()}


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def parsed(parse: Callable[[Any], Any]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    """Make a click callback of a function that raises ValueError."""

    def callback(context: click.Context, parameter: click.Parameter, given: Any) -> Any:
        try:
            return parse(given) if given else None
        except ValueError as error:
            raise click.BadParameter(str(error)) from error

    return callback


def expand_patterns(paths: tuple[Path, ...]) -> tuple[Path, ...]:
    """Put the files that `*.nc` means in its place, as a POSIX shell has done already."""
    if system.SHELL_EXPANDS_PATTERNS:
        return paths
    found = ([] if os.path.lexists(path) else sorted(glob.glob(str(path))) for path in paths)  # noqa: PTH207
    return tuple(Path(each) for path, names in zip(paths, found) for each in names or [str(path)])


def paths_argument(name: str, required: bool = True) -> Decorator:
    """Any number of paths."""
    return click.argument(
        name, nargs=-1, required=required, type=PATH, callback=lambda _, __, paths: expand_patterns(paths)
    )


def parse_output(text: str) -> Path:
    """A name that ends with a slash is a folder, which is made if need be, and stays if it gets a file."""
    if text == "-":
        raise ValueError("the output must be a file, and cannot be piped")
    path = Path(text)
    if text.endswith(("/", os.sep)) and not path.exists() and path.suffix.lower() != store.SUFFIX:
        if not path.parent.is_dir():
            raise ValueError(f"there is no folder {path.parent}")
        path.mkdir()
        click.get_current_context().call_on_close(lambda: None if any(path.iterdir()) else path.rmdir())
    return path


def output_option(help: str) -> Decorator:
    return click.option("-o", "--output", type=click.Path(readable=False), callback=parsed(parse_output), help=help)


def parse_size(text: str) -> int:
    """
    >>> parse_size("512MB"), parse_size("1.5 GiB"), parse_size("2g")
    (512000000, 1610612736, 2147483648)
    """
    if not (match := re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(ib|i|b)?|b)?", text.strip().lower())):
        raise ValueError(f"{text!r} is not a size such as 500MB or 4GiB")
    return int(float(match[1]) * (1000 if match[3] == "b" else 1024) ** " kmgt".index(match[2] or " "))


def parse_shape(text: str) -> tuple[int, ...]:
    """
    >>> parse_shape("100x500x500") == parse_shape("(100, 500, 500)")
    True
    """
    words = re.split(r"[\s,x×*]+", text.lower().strip("()[], "))
    if not all(word.isdecimal() for word in words):
        raise ValueError(f"{text!r} is not a shape such as 100,500,500")
    return tuple(map(int, words))


def number(text: str) -> float | None:
    """Read a number, in Fortran's notation and as a percentage too, or "none"."""
    try:
        word = text.strip().lower()
        if word == "none":
            return None
        return float(word[:-1]) / 100 if word.endswith("%") else float(word.replace("d", "e"))
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None


def fraction(text: str) -> float | None:
    """A relative bound of 1 or more would keep nothing of a field, and is nearly always meant as a percentage."""
    if (value := number(text)) is not None and 1 <= value < math.inf:
        raise ValueError(f"{text} would allow errors as large as the field itself; one percent is 0.01, or 1%")
    return value


def absolute(text: str) -> float | str | None:
    """Read a number, or "@name" for the limits in a variable."""
    return text.strip() if text.strip().startswith("@") else number(text)


def parse_thresholds(given: tuple[str, ...]) -> dict[str, list[float] | None]:
    """
    >>> parse_thresholds(("T=250,273.15", "U,V=0,T=300", "1e-3"))
    {'T': [250.0, 273.15, 300.0], 'U': [0.0], 'V': [0.0], '*': [0.001]}
    """
    found: dict[str, list[float]] = {}
    for text in given:
        names, waiting = [EVERY], list[str]()
        for word in text.split(","):
            name, equals, value = (part.strip() for part in word.rpartition("="))
            if equals:
                names, waiting = [*waiting, name], []
            elif waiting or not re.match(r"[-+.\d]|none$", value.lower()):
                waiting.append(value)
                continue
            for each in names:
                found.setdefault(each, []).extend([] if (level := number(value)) is None else [level])
        if waiting:
            raise ValueError(f"{waiting[0]!r} is not a number, and has no value; write NAME=VALUE")
    return {name: levels or None for name, levels in found.items()}


def parse_derived(given: tuple[str, ...]) -> dict[str, float | None]:
    """
    >>> parse_derived(("sqrt(u**2 + v**2) <= 0.05", "sum(T <= 273.15)<=0"))
    {'sqrt(u**2 + v**2)': 0.05, 'sum(T <= 273.15)': 0.0}
    """
    limits: dict[str, float | None] = {}
    for text in given:
        expression, sign, limit = (part.strip() for part in text.replace("≤", "<=").rpartition("<="))
        if not sign:
            raise ValueError(f"{text!r} has no limit; write 'EXPRESSION<=LIMIT', in quotes")
        if limit.endswith("%"):
            raise ValueError(f"the limit of {expression} is in that quantity's own units, and not a percentage")
        if limits.setdefault(expression, number(limit)) != number(limit):
            raise ValueError(f"there are two limits for {expression}")
    return limits


def axis(text: str) -> int | str | None:
    return int(text) if re.fullmatch(r"-?\d+", text) else None if text == "none" else text


def by_variable(convert: Callable[[str], Any]) -> Callable[[tuple[str, ...]], dict[str, Any]]:
    """Parse values such as 0.1, T=0.01, U,V=0.5 and U=1,V=2.

    >>> by_variable(number)(("0.1", "U,V=0.5,T=1e-2"))
    {'*': 0.1, 'U': 0.5, 'V': 0.5, 'T': 0.01}
    """

    def parse(given: tuple[str, ...]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for text in given:
            names: list[str] = []
            for word in text.split(",") if "=" in text else [f"{EVERY}={text}"]:
                name, equals, value = word.rpartition("=") if "=" in word else (word, "", "")
                names.append(name.strip())
                if equals:
                    if twice := [name for name in names if name in values and values[name] != convert(value)]:
                        raise ValueError(f"there are two values for {twice[0].replace(EVERY, 'the whole file')}")
                    values |= dict.fromkeys(names, convert(value))
                    names = []
            if names:
                raise ValueError(f"{names[0]!r} has no value; write NAME=VALUE")
        return values

    return parse


def split_names(given: tuple[str, ...]) -> list[str]:
    return [name.strip() for text in given for name in text.split(",") if name.strip()]


def parse_labels(given: tuple[str, ...]) -> dict[str, Any]:
    """
    >>> parse_labels(("lat=-30:30,time=2030-01-01T06:00",))
    {'lat': slice('-30', '30', None), 'time': '2030-01-01T06:00'}
    >>> parse_labels(("time=2030-01-01T06:00:2030-01-02 12:30:15",))
    {'time': slice('2030-01-01T06:00', '2030-01-02 12:30:15', None)}
    """
    labels: dict[str, Any] = {}
    for word in split_names(given):
        name, _, text = (part.strip() for part in word.partition("="))
        if name in labels:
            raise ValueError(f"{name} is selected twice")
        # Colons within a date belong to its time of day.
        ends = re.fullmatch(rf"(?P<low>(?>{DATE}(?=\s*(?::|$)))|[^:]*)(?:\s*:\s*(?P<high>{DATE}|[^:]*))?", text)
        if not (name and text and ends):
            raise ValueError(f"{word!r} is not a coordinate's value or range, such as lev=850 or lat=40:60")
        low, high = ends["low"].strip(), ends["high"]
        labels[name] = low if high is None else slice(low or None, high or None)
    return labels


def variables_option(help: str) -> Decorator:
    return click.option("--var", "variables", multiple=True, metavar="VAR", callback=parsed(split_names), help=help)


def per_variable(keyword: str, help: str, convert: Callable[[str], Any] = number, kind: str = "X") -> Decorator:
    callback = parsed(by_variable(convert))
    return click.option(option(keyword), multiple=True, metavar=f"[VAR=]{kind}", callback=callback, help=help)


_READERS = {"abs_error": absolute}
range_per_option = per_variable("range_per", HELP["range_per"], axis, "DIM")
bound_options = together(
    *(
        per_variable(keyword, HELP[keyword], fraction if kind.is_fraction else _READERS.get(keyword, number))
        for keyword, kind in KINDS.items()
    ),
    per_variable("floor", HELP["floor"]),
    range_per_option,
    click.option("--lossless", is_flag=True, help="Keep the bits of every variable that has no bound of its own."),
    click.option(
        "--threshold",
        "thresholds",
        multiple=True,
        metavar="[VAR=]X,...",
        callback=parsed(parse_thresholds),
        help=HELP["thresholds"],
    ),
    click.option(
        "--derived",
        multiple=True,
        metavar="'EXPR<=X'",
        callback=parsed(parse_derived),
        help="This expression of the variables is within X at every point.",
    ),
)
source_options = together(
    click.option(
        "--exact", multiple=True, metavar="VAR", callback=parsed(split_names), help="Keep this variable's bits."
    ),
    per_variable("fill_value", "A missing value that the file does not declare."),
    click.option(
        "--keep-zeros/--no-keep-zeros",
        default=None,
        help="Whether zeros, and other values that 1% of the cells have, stay exact.",
    ),
    click.option("--concat", metavar="DIM", help="Join the files along this dimension, in natural order."),
    click.option(
        "--coords",
        multiple=True,
        metavar="VARS",
        callback=parsed(split_names),
        help="A mesh's coordinates, as in lon,lat.",
    ),
    click.option("--shape", callback=parsed(parse_shape), metavar="N,N,...", help="Of raw binary, as in 100,500,500."),
    click.option("--dtype", metavar="TYPE", help="Of raw binary, as in float32 or '>f8'."),
    click.option(
        "--order",
        type=click.Choice(["C", "F"], False),
        default="C",
        help="Of raw binary: F if the first axis runs fastest.",
    ),
    click.option("--offset", callback=parsed(parse_size), metavar="BYTES", help="Of raw binary: its header's length."),
    click.option("--engine", metavar="NAME", help=HELP["engine"]),
    click.option(
        "--effort",
        type=click.Choice(get_args(Effort), False),
        help="Trade time for size. [default: best for a small file, else default]",
    ),
    click.option("--method", type=click.Choice(get_args(Method), False), default="auto", help="Force one model."),
)
work_options = together(
    click.option("--workers", type=click.IntRange(min=1), help="Threads. [default: one for each core]"),
    click.option(
        "--memory",
        default="1GiB",
        show_default=True,
        metavar="SIZE",
        callback=parsed(parse_size),
        help="About how much to use.",
    ),
)
sel_option = click.option(
    "--sel",
    multiple=True,
    metavar="COORD=A:B,...",
    callback=parsed(parse_labels),
    help="Only these coordinates, ends included, as in time=2030-01:2030-03,lat=40:60.",
)
tier_option = click.option("--tier", type=int, metavar="N", help="Read only up to this tier, from 0 for the coarsest.")
overwrite_option = click.option("-f", "--force", "--overwrite", "overwrite", is_flag=True, help="Overwrite the output.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def as_keywords(options: dict[str, Any]) -> dict[str, Any]:
    """Turn the values of `bound_options` and `source_options` into the keywords of `encode_file`."""
    keywords = {name: value for name, value in options.items() if value is not None}
    exact = [EVERY] * keywords.pop("lossless", False) + keywords.pop("exact", [])
    return keywords | ({"lossless": exact} if exact else {})
