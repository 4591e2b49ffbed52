"""Command-line arguments that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from edge import MAX_PIXELS, SMALLEST_SIDE
from edge.errors import FlawboxError

BundleArgument = Annotated[str, typer.Argument(help="A .flawbox file, demo:board or demo:layer.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ConfigOption = Annotated[
    Path, typer.Option("--config", envvar="FLAWBOX_CONFIG", help="The box.toml.")
]
VariantOption = Annotated[
    str | None, typer.Option(help="The bundle's graph to run. Default: the fastest.")
]


def parse_size(text: str) -> tuple[int, int]:
    """Width and height from text such as 4912x3684."""
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*[xX*]\s*([0-9]{1,9})\s*", text)
    if not match:
        raise FlawboxError(f"size {text!r}: write it as WIDTHxHEIGHT, such as 4912x3684")
    width, height = int(match[1]), int(match[2])
    if min(width, height) < SMALLEST_SIDE or width * height > MAX_PIXELS:
        raise FlawboxError(
            f"size {text!r}: must be between {SMALLEST_SIDE} pixels a side "
            f"and {MAX_PIXELS // 10**6} megapixels"
        )
    return width, height
