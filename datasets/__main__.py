"""Write simulated fields as .npy files: `python -m datasets FOLDER [NAME ...] [--seed N]`."""

from pathlib import Path

import click
import numpy as np

from datasets import SIMULATIONS, simulated


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(SIMULATIONS)))
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def main(folder: Path, names: tuple[str, ...], seed: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names or SIMULATIONS:
        field = simulated(name, seed)
        np.save(folder / f"{name}.npy", field)
        click.echo(f"{name:16}{field.dtype} {field.shape}")


if __name__ == "__main__":
    main()
