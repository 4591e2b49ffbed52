"""Turns command-line options into a loaded model and its parts."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from edge.backends import Backend
from edge.base.errors import FlawboxError, describe_invalid
from edge.bundle.archive import load_bundle
from edge.bundle.manifest import Variant
from edge.config import load_config
from edge.imaging.calibration.calibration import load_calibrations
from edge.inspector.inspector import Inspector
from edge.inspector.loading import load_model
from edge.inspector.parts import PartInspector
from edge.tasks.assembling import WholePart
from edge.tasks.judging import Adjustments
from edge.tasks.pairing import PairingSettings
from edge.tasks.registry import TASKS


def configured_adjustments(config: Path | None, reference: str) -> Adjustments:
    """What a box with this box.toml would apply to the bundle."""
    if not config:
        return Adjustments()
    return load_config(config).adjustments(load_bundle(reference).manifest.name)


def adjustments_from(
    cad: Path | None, registration: Path | None, base: Adjustments | None = None, **options: Any
) -> Adjustments:
    """The options that were given, on top of `base`."""
    unset = dict(Adjustments())
    options = {key: value for key, value in options.items() if value != unset[key]}
    if registration and not cad:
        raise FlawboxError("--registration needs the geometry too: give --cad")
    if cad:
        registration = registration or cad.parent / "registration.json"
        options["cad"] = {"geometry": cad, "registration": registration}
    try:
        return Adjustments(**dict(base or {}) | options)
    except ValidationError as error:
        raise FlawboxError(f"--{describe_invalid(error).replace('_', '-')}") from error


def pairing_from(config: Path | None, **options: Any) -> PairingSettings:
    """A box's own settings, if its box.toml is given, and the options on top."""
    given = {key: value for key, value in options.items() if value is not None}
    settings = load_config(config).pairing if config else PairingSettings()
    try:
        return PairingSettings(**settings.model_dump(exclude_unset=True) | given)
    except ValidationError as error:
        key, _, cause = describe_invalid(error).partition(":")
        raise FlawboxError(f"--{key.replace('_', '-')}:{cause}") from error


def sides_from(options: Sequence[str] | None) -> dict[str, Path]:
    pairs = [option.partition("=") for option in options or []]
    sides = {name: Path(folder) for name, _, folder in pairs if name and folder and "/" not in name}
    if len(sides) < len(pairs):
        raise FlawboxError("--side: write each as NAME=FOLDER, with a name of its own")
    return sides


@contextmanager
def opened(
    reference: str,
    inputs: Sequence[Path],
    adjustments: Adjustments,
    calibrations: Sequence[str] | None,
    pairing: PairingSettings,
    variant: str | None = None,
    sides: Mapping[str, Path] | None = None,
) -> Iterator[tuple[PartInspector, list[WholePart]]]:
    bundle, sides = load_bundle(reference), sides or {}
    task = TASKS[bundle.manifest.task]
    parts = task.find_parts(bundle, inputs, sides, pairing, adjustments)
    given = load_calibrations(calibrations or [])
    if unknown := given.keys() - {"", *sides} if sides else None:
        raise FlawboxError(f"--calibration: there is no side named {min(unknown)!r}")
    names = list(sides) or [""]

    def make(side: str, variant: Variant, backend: Backend) -> Inspector:
        own = {"": c} if (c := given.get(side, given.get(""))) else {}
        adjusted = adjustments.for_side(side, names)
        return Inspector(bundle, adjusted, variant, backend, own if sides else given)

    model = load_model(bundle, variant=variant, make=lambda _, __, *run: make(names[0], *run))
    if model.fallback:
        print(f"flawbox: {model.fallback}", file=sys.stderr)
    with closing(model):
        first = model.inspector
        others = {side: make(side, first.variant, first.backend) for side in names[1:]}
        inspector = PartInspector({names[0]: first, **others})
        # A mistake in the CAD settings stops the command now, and is not each layer's error.
        inspector.for_build(names[0], next((part.build for part in parts if part.build), None))
        yield inspector, parts
