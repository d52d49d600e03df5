"""`tcompress tune`"""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from tcompress.base.system import system
from tcompress.cli import options, printable, show
from tcompress.errors import InputError
from tcompress.files.trees.tune import tune_tree
from tcompress.files.trees.walk import is_tree
from tcompress.files.tune import LADDER, Tuning, tune_file
from tcompress.sources.output import new_file

MOST_FIELDS = 60


def parse_ladder(text: str) -> list[float]:
    return [options.number(word) or 0.0 for word in options.split_names((text,))]


@click.command()
@options.paths_argument("sources")
@click.option(
    "--ladder",
    default=",".join(map(str, LADDER)),
    show_default=True,
    metavar="X,X,...",
    callback=options.parsed(parse_ladder),
    help="The values of --range-error to try.",
)
@options.range_per_option
@options.source_options
@options.work_options
@click.option("-o", "--output", type=options.PATH, help="For a folder: the policy to write. [default: print it]")
@options.overwrite_option
@options.json_option
def tune(sources: tuple[Path, ...], output: Path | None, overwrite: bool, as_json: bool, **given: Any) -> None:
    """Estimate the ratio and the errors at several bounds. For a folder, write a policy to start from."""
    if len(sources) == 1 and is_tree(sources[0]) and not (given["engine"] and sources[0].suffix):
        tune_folder(sources[0], output, overwrite, as_json, given)
        return
    if output:
        raise InputError("-o names the policy that tune writes for one folder")
    with show.progress_bar() as progress:
        tuning = tune_file(sources, progress=progress, **options.as_keywords(given))
    start = ["tcompress", "encode", *map(str, sources), *repeated_options(given)]
    commands = [system.command_line([*start, "--range-error", f"{rung:g}"]) for rung in tuning.ladder]
    if as_json:
        show.print_json(show.plain(tuning) | {"commands": commands})
        return
    print_tuning(tuning)
    share = "all" if tuning.sampled == 1 else f"about {tuning.sampled:.0%}"
    show.say(f"\nJudging by {share} of the values, the whole file would take:")
    for command, ratio, size in zip(commands, tuning.ratios, tuning.stored_bytes):
        show.say(f"  {command}  # {show.size_text(size)}, ratio {show.ratio_text(ratio)}")
    if tuning.fields:
        field = tuning.fields[0]
        example = system.command_line([f"{field.name}={tuning.ladder[-1]:g}"])
        show.say(f"One field can have its own bound, as in --range-error {example}")


def tune_folder(folder: Path, output: Path | None, overwrite: bool, as_json: bool, given: dict[str, Any]) -> None:
    keywords = {name: given.pop(name) for name in ("ladder", "workers", "memory")}
    if others := repeated_options(given):
        raise InputError(f"tune takes {others[0]} only for files; for a folder, put it in the policy afterwards")
    with new_file(output, overwrite) if output else nullcontext() as draft, show.progress_bar() as progress:
        tuning = tune_tree(folder, progress=progress, **keywords)
        if draft:
            draft.write_text(tuning.policy, "utf-8")
    for note in tuning.notes:
        click.echo(printable(f"note: {note}"), err=True)
    if as_json:
        show.print_json(tuning)
    elif output is None:
        click.echo(tuning.policy.encode(), nl=False)  # TOML is UTF-8, whatever the system's own encoding
    else:
        rows = [
            [each.pattern, f"{each.files:,}", *map(show.size_text, (each.source_bytes, *each.stored_bytes))]
            for each in tuning.series
        ]
        rows.append(["the whole tree", "", *map(show.size_text, (tuning.source_bytes, *tuning.stored_bytes))])
        show.print_table(["files", ">count", ">now", *(f">{rung:g}" for rung in tuning.ladder)], rows)
        command = system.command_line(
            ["tcompress", "encode", str(folder), "-o", "packed/", "--policy", str(output), "--dry-run"]
        )
        show.say(f"Edit {output}, and see what it would do:\n  {command}")


def repeated_options(given: dict[str, Any]) -> list[str]:
    """Spell the options that shaped the estimate, as `encode` takes them."""
    context, words = click.get_current_context(), []
    for parameter in context.command.params:
        name = parameter.name or ""
        if (
            name not in given
            or name == "ladder"
            or context.get_parameter_source(name) != click.core.ParameterSource.COMMANDLINE
        ):
            continue
        value, flag = given[name], parameter.opts[-1]
        if isinstance(value, bool):
            words.append(flag if value else parameter.secondary_opts[0])
        elif isinstance(value, dict):
            words += [f"{flag}={f'{key}={item}'.removeprefix('*=')}" for key, item in value.items()]
        else:
            words += [flag, ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)]
    return words


def print_tuning(tuning: Tuning) -> None:
    rows = []
    for field in tuning.fields:
        rows.append([field.name, "ratio", *(show.ratio_text(rung.ratio) for rung in field.rungs)])
        rows.append(
            [f"  range {field.range:.3g} {field.units}", "max error", *(f"{r.max_error:.2g}" for r in field.rungs)]
        )
        rows.append(["", "rms error", *(f"{rung.rms_error:.2g}" for rung in field.rungs)])
        rows.append(["", "bias", *(f"{rung.mean_error:+.2g}" for rung in field.rungs)])
    if rows:
        show.print_table(
            ["variable", "--range-error", *(f">{rung:g}" for rung in tuning.ladder)], rows, 4 * MOST_FIELDS
        )
    show.print_groups("exact", tuning.exact.items())
