"""`unsway download`."""

import click

from unsway.errors import InputError, RunError, first_line

_MODEL_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]


@click.command()
@click.option("--model", "models", multiple=True, metavar="SPEC", help="Also a local model, as molace:ID. Repeat it.")
def download(models: tuple[str, ...]) -> None:
    """Fetch what a first run would, so that later ones need no network.

    That is the embedding model for pruning and for your own examples. The detector is part of the package.
    """
    from huggingface_hub import constants, snapshot_download

    from unsway.agents.models import is_local
    from unsway.cli.terminal import inert
    from unsway.runtime.embeddings import DEFAULT_MODEL, fetch_default_model

    for spec in models:
        if not is_local(spec):
            raise InputError(f"Only a local model can be downloaded: write {spec!r} as molace:ID or local:ID.")
    fetch_default_model()
    click.echo(f"Ready: {DEFAULT_MODEL}")
    for spec in models:
        name = spec.strip().partition(":")[2]
        try:
            snapshot_download(name, allow_patterns=_MODEL_FILES)
        except OSError as error:
            raise RunError(f"Cannot fetch {name}: {first_line(error)}") from error
        except ValueError as error:
            raise InputError(f"{name!r} is not a hub id. A model in a folder needs no download.") from error
        click.echo(f"Ready: {inert(name)}")
    click.echo(f"For a machine without a network, copy {constants.HF_HUB_CACHE} and set HF_HUB_CACHE to the copy.")
