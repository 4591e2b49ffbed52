"""The options that `inspect` and `report` share. Light to import, for the sake of `--help`."""

from pathlib import Path
from typing import Annotated

import typer

SensitivityOption = Annotated[
    float, typer.Option(help="0.25 to 4. Divides the threshold or area limits: above 1, more fail.")
]
ScaleOption = Annotated[
    float | None, typer.Option(help="Millimetres per pixel, if no calibration gives the scale.")
]
CalibrationOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[CAMERA=]FILE",
        help="A file from `flawbox calibrate`. It replaces the bundle's own.",
    ),
]
CadOption = Annotated[
    Path | None,
    typer.Option(
        help="Layers: a CLI or STL file, or a folder of them or of PNG masks. "
        "{build} stands for the build's name."
    ),
]
RegistrationOption = Annotated[
    Path | None,
    typer.Option(help="From `flawbox register`. Default: registration.json beside the geometry."),
]
PatternOption = Annotated[
    str | None,
    typer.Option(
        help="Layers: how to read the file names: folders (the default), eos, or a regular "
        "expression."
    ),
]
LayerStepOption = Annotated[
    int | None,
    typer.Option(
        help="Layers: the step between layer numbers, such as 30 if names hold heights in µm."
    ),
]
BoxConfigOption = Annotated[
    Path | None,
    typer.Option("--config", help="A box.toml, whose [adjust] and [pairing] then apply."),
]
