"""`tcompress warmup`"""

import click


@click.command()
def warmup() -> None:
    """Compile once, ahead of a parallel job.

    Run it on the kind of node that the job will use, with the job's environment.
    """
    from tcompress.api import warmup

    warmup.warmup()
    click.echo("The kernels are compiled for this kind of processor.")
