"""`flawbox inspect`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge.base.errors import FlawboxError
from edge.cli.arguments import BundleArgument, JsonOption
from edge.cli.options import (
    BoxConfigOption,
    CadOption,
    CalibrationOption,
    LayerStepOption,
    PatternOption,
    RegistrationOption,
    ScaleOption,
    SensitivityOption,
)

if TYPE_CHECKING:
    from edge.base.result import Result

_EXIT_CODES = {"pass": 0, "fail": 1, "error": 2}


def command(
    bundle: BundleArgument,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(readable=False, help="Images, folders of them, or builds."),
    ] = None,
    as_json: JsonOption = False,
    out: Annotated[Path | None, typer.Option(help="A folder for masks and overlays.")] = None,
    sensitivity: SensitivityOption = 1,
    min_defect_mm: Annotated[
        float | None, typer.Option(help="Boards: regions shorter than this do not count.")
    ] = None,
    mm_per_pixel: ScaleOption = None,
    calibration: CalibrationOption = None,
    cad: CadOption = None,
    registration: RegistrationOption = None,
    side: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FOLDER",
            help="Boards: the folder of one side's images. Give it once for each side; files "
            "are matched by name.",
        ),
    ] = None,
    pattern: PatternOption = None,
    layer_step: LayerStepOption = None,
    config: BoxConfigOption = None,
    variant: Annotated[
        str | None,
        typer.Option(help="The variant to run, such as float32 or int8. Default: the fastest."),
    ] = None,
) -> None:
    """Inspect images. Exits 0 if all pass, 1 if any fail, 2 on any error."""
    from edge.tools.batch.pictures import picture_writer
    from edge.tools.batch.running import inspect_parts
    from edge.tools.batch.session import (
        adjustments_from,
        configured_adjustments,
        opened,
        pairing_from,
        sides_from,
    )

    adjustments = adjustments_from(
        cad,
        registration,
        configured_adjustments(config, bundle),
        sensitivity=sensitivity,
        min_defect_mm=min_defect_mm,
        mm_per_pixel=mm_per_pixel,
    )
    pairing = pairing_from(config, pattern=pattern, layer_step=layer_step)
    sides, worst = sides_from(side), 0
    if bool(inputs) == bool(sides):
        raise FlawboxError(
            "give either images and folders, or a --side for each side of the boards"
        )
    settings = adjustments, calibration, pairing, variant, sides
    with opened(bundle, inputs or [], *settings) as (inspector, parts):
        classes, names = inspector.first.judge.classes, list(inspector.inspectors)
        write = picture_writer(parts, names, classes, out) if out else None
        for part, result in zip(parts, inspect_parts(inspector, parts, write), strict=True):
            print(result.to_json() if as_json else _line(result, part.folder), flush=True)
            worst = max(worst, _EXIT_CODES[result.verdict])
    raise typer.Exit(worst)


def _line(result: "Result", folder: Path) -> str:
    name = typer.format_filename(Path(result.build or folder, result.part_id or ""))
    score = result.threshold and f"score {result.score:.3g} of {result.threshold:.3g}"
    # A fail's reason begins with its grade.
    outcome = result.reason or (result.grade and f"grade {result.grade}")
    doubt = "(doubtful)" if result.doubtful else None
    side = f"(worst side: {result.source})" if result.reason and result.source else None
    words = f"{result.verdict:5}", name, score or None, outcome, doubt, side
    return "  ".join(filter(None, words))
