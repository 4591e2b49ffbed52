"""Builds in a box's store."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from edge.base.errors import FlawboxError
from edge.base.result import Result
from edge.bundle.manifest import Manifest
from edge.config import load_config
from edge.imaging.calibration.calibration import load_calibration, load_calibrations
from edge.imaging.images import Image, decode_image
from edge.imaging.inspection import Frame, Inspection
from edge.imaging.stacking import stack_images
from edge.inspector.preparing import choose_calibrations, prepare_images
from edge.store.database import FILE_NAME
from edge.store.history import History
from edge.store.library import Library
from edge.tasks.layer.assembler import LAYER_STEP
from edge.tools.report.writing import ReportedBuild


def stored_step(source: Path) -> int:
    """The box's `layer_step`."""
    if source.suffix.lower() == ".toml":
        return load_config(source).pairing.layer_step
    return History(source).recall(LAYER_STEP, 1) if (source / FILE_NAME).is_file() else 1


def stored_builds(
    source: Path, calibration: Sequence[str], wanted: str | None
) -> Iterator[ReportedBuild]:
    """`source` is a box's configuration or its state folder."""
    state_dir, calibrations = source, load_calibrations(calibration)
    if source.suffix.lower() == ".toml":
        config = load_config(source)
        paths = {name: camera.calibration for name, camera in config.cameras.items()}
        own = {name: load_calibration(path) for name, path in paths.items() if path}
        state_dir, calibrations = config.box.state_dir, calibrations or own
    if not (state_dir / FILE_NAME).is_file():
        raise FlawboxError(
            f"{state_dir}: not a box's state folder; for build folders, give the bundle first"
        )
    history, library = History(state_dir), Library(state_dir)
    bundle_of = cache(lambda model: library.bundle(library.catalogue().find(model)))

    def picture(result: Result) -> Image | None:
        """As it was inspected; None once the image or its model has left the box."""
        try:
            bundle = bundle_of(result.model or "")
            images = history.images(result.id)
            frames = {name: Frame.read(path) for name, path in images.items()}
            inputs = bundle.manifest.inputs
            cameras = {spec.camera for spec in inputs}
            named = {name if name in cameras else "": c for name, c in calibrations.items()}
            used = choose_calibrations(bundle, named)
            stack = stack_images(prepare_images(inputs, frames, used))
        except FlawboxError:
            return None
        fits = stack.shape[1::-1] == result.size
        return stack[..., : inputs[0].channels].squeeze() if fits else None

    def pictures(result: Result) -> Inspection:
        whole, png = history.get(result.id) or result, history.mask_of(result)
        mask = decode_image(png, f"the mask of {result.id}") if png else None
        return Inspection(whole.verdict, defects=whole.defects, cells=mask, picture=picture(whole))

    def masks(result: Result) -> tuple[np.ndarray, list[str]] | None:
        png = history.mask_of(result)
        mask = decode_image(png, f"the mask of {result.id}") if png else None
        return None if mask is None else (mask, history.classes(result.id))

    def manifests(build: str) -> Iterator[Manifest]:
        """Of the models that are still on the box."""
        for model in history.models_of(build):
            with suppress(FlawboxError):
                yield bundle_of(model).manifest

    for name in history.builds():
        if wanted in (None, name) or name.startswith(f"{wanted} (print "):
            results, used = history.each_layer(name), list(manifests(name))
            scale = next((manifest.mm_per_pixel for manifest in used), None)
            demo, ends = any(m.demo for m in used), history.ends_of(name)
            yield ReportedBuild(name, results, pictures, masks, demo, scale, ends)
