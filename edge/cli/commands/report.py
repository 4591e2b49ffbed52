"""`flawbox report`"""

from pathlib import Path
from typing import Annotated

import typer

from edge.base.errors import FlawboxError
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


def command(
    source: Annotated[
        str, typer.Argument(help="A box.toml, state folder or archive; or a bundle, with INPUTS.")
    ],
    inputs: Annotated[
        list[Path] | None, typer.Argument(help="Build folders for the bundle to inspect.")
    ] = None,
    out: Annotated[
        Path, typer.Option(help="A folder for the pages, or a file if there is only one.")
    ] = Path("reports"),
    build: Annotated[str | None, typer.Option(help="Only the build of this name.")] = None,
    part: Annotated[
        str | None, typer.Option(help="Write the record of this part id or result id.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the results to this CSV file.")] = None,
    since: Annotated[
        str | None, typer.Option("--from", help="The first local day or time: 2027-01-04 06:00.")
    ] = None,
    until: Annotated[
        str | None, typer.Option("--to", help="The last local day, or the time to stop at.")
    ] = None,
    product: Annotated[str | None, typer.Option(help="Only the results of this product.")] = None,
    layer_um: Annotated[
        float | None,
        typer.Option(
            min=1,
            max=10_000,
            help="The layer thickness in micrometres, to show heights without CAD.",
        ),
    ] = None,
    sensitivity: SensitivityOption = 1,
    mm_per_pixel: ScaleOption = None,
    calibration: CalibrationOption = None,
    cad: CadOption = None,
    registration: RegistrationOption = None,
    pattern: PatternOption = None,
    layer_step: LayerStepOption = None,
    config: BoxConfigOption = None,
    part_area_mm2: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="A layer counts against a printed part if one class covers more than this on it.",
        ),
    ] = None,
    part_layers: Annotated[
        int, typer.Option(min=1, max=1000, help="How many such layers in a row fail a part.")
    ] = 1,
) -> None:
    """Write HTML pages: a shift of boards, each powder-bed build, or one part's record."""
    from edge.base.printed_parts import PartLimit
    from edge.tools.batch.session import (
        adjustments_from,
        configured_adjustments,
        opened,
        pairing_from,
    )
    from edge.tools.records.keepers import open_records
    from edge.tools.records.pages import selection_from, write_records
    from edge.tools.report.from_files import inspect_builds
    from edge.tools.report.from_store import stored_builds, stored_step
    from edge.tools.report.writing import write_reports

    selection = selection_from(since, until, product)
    wants_records = bool(part or csv or any(selection))
    if wants_records and (inputs or build):
        raise FlawboxError("--part, --csv, --from, --to and --product are not for builds")
    limits = [PartLimit(area_mm2=part_area_mm2, layers=part_layers)]
    limits = [] if limits == [PartLimit()] else limits
    if inputs:
        configured = configured_adjustments(config, source)
        adjustments = adjustments_from(
            cad, registration, configured, sensitivity=sensitivity, mm_per_pixel=mm_per_pixel
        )
        if limits and not adjustments.cad:
            raise FlawboxError("--part-area-mm2 and --part-layers need the geometry: give --cad")
        if adjustments.cad and limits:
            limited = adjustments.cad.model_copy(update={"limits": limits})
            adjustments = adjustments.model_copy(update={"cad": limited})
        pairing = pairing_from(config, pattern=pattern, layer_step=layer_step)
        with opened(source, inputs, adjustments, calibration, pairing) as (inspector, parts):
            builds = inspect_builds(inspector, parts, build)
            written = write_reports(builds, out, layer_um, pairing.layer_step)
    elif sensitivity != 1 or mm_per_pixel or cad or registration or pattern or limits:
        raise FlawboxError(f"{source}: stored results are already judged; give a bundle and builds")
    else:
        records = open_records(Path(source), calibration or [])
        if wants_records or not (build or records.has_builds):
            write_records(records, selection, part, csv, out)
            return
        builds = stored_builds(Path(source), calibration or [], build)
        written = write_reports(builds, out, layer_um, layer_step or stored_step(Path(source)))
    if not written:
        raise FlawboxError(f"{source}: has no build{f' named {build!r}' if build else ''}")
