"""`flawbox train layer`: from layers to a bundle."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from edge.base.classes import PART, POWDER, by_severity
from edge.base.errors import FlawboxError
from edge.base.parallel import map_ahead
from edge.bundle.archive import Bundle
from edge.bundle.manifest import LayerRules
from edge.imaging.frame_checks import learn_limits
from edge.inspector.inspector import Inspector
from export.bundling import FLOAT32
from export.metrics import Confusion
from trainer.fingerprint import digest
from trainer.job import TrainingJob
from trainer.layer.batches import LayerBatches, TrainingLayer
from trainer.layer.datasets import NoLabelsError, open_layer_dataset
from trainer.layer.datasets.depth import at_learned_depth
from trainer.layer.day_one import train_day_one
from trainer.layer.label_offsets import find_label_offsets
from trainer.layer.packing import PACKING_SECONDS, trained_files
from trainer.layer.recipes import EdgeLayerRecipe, PaperLayerRecipe
from trainer.layer.survey import (
    SurveyedLayer,
    describe,
    fit_in_memory,
    read_stack,
    split_for_validation,
    survey,
)
from trainer.layer.transfer import transfer
from trainer.layer.usual_bed import learn_bed_check
from trainer.loop import Run

# Labels are scarce, so after this share of the time the validation layers join the training.
VALIDATE_AT = 0.55
MOST_VALIDATED_PIXELS = {"edge": 400e6, "paper": 16e6}


def train_layer(job: TrainingJob) -> Bundle:
    options, machine = job.options, job.machine
    try:
        dataset = open_layer_dataset(options.dataset)
    except NoLabelsError:
        return train_day_one(job)
    if options.cad or options.registration or options.cameras or options.pattern:
        raise FlawboxError(
            f"{options.dataset}: has labels; --cad, --registration, --camera and --pattern "
            "are for builds without"
        )
    dataset, inputs = at_learned_depth(dataset, job.previous)
    classes = dataset.classes
    job.scale(inputs)
    _check_classes(job, classes)
    surveyed = survey(dataset, inputs, job.calibrations)
    rng = np.random.default_rng(options.seed)
    kept = fit_in_memory(surveyed, len(inputs), rng) if surveyed else []
    fitted, held_out = split_for_validation(kept, str(options.dataset))
    machine.say("\n".join([*dataset.notes, describe(surveyed, classes)]))
    machine.say(f"Training on {len(fitted)} layers, validating on {len(held_out)}.")

    pixels = np.sum([layer.pixels for layer in kept], 0)
    if (pixels > 0).sum() < 2:
        raise FlawboxError(f"{options.dataset}: only one class is labelled; label powder too")
    recipe = (EdgeLayerRecipe if options.preset == "edge" else PaperLayerRecipe)(
        options, len(inputs), pixels, machine.device
    )
    tiling = recipe.network.tiling
    layers = list(
        map_ahead(
            lambda layer: TrainingLayer.of(
                *read_stack(layer.sample, inputs, job.calibrations), tiling
            ),
            [*fitted, *held_out],
        )
    )
    stacks, labels = [layer.stack for layer in layers], [layer.labels for layer in layers]
    offsets = None
    if PART in classes and recipe.sampling.misplaced:
        offsets = find_label_offsets(stacks, labels, classes.index(PART))
    if offsets:
        machine.say(
            f"The labels lie about {offsets.usual:.1f} pixels off the parts, in a pattern over the "
            "bed. The model will follow it; a camera calibration may remove it."
        )
    first_batches = LayerBatches(layers[: len(fitted)], tiling, recipe.sampling, offsets)
    all_batches = LayerBatches(layers, tiling, recipe.last_sampling, offsets)
    bed = learn_bed_check(inputs, stacks, labels, classes)
    sample = np.concatenate([first_batches(rng)["tile"] for _ in range(8)])
    recipe.network.adapt_to(torch.from_numpy(sample).to(machine.device))
    if job.previous:
        transfer(job.previous, recipe.network, dataset.inputs)

    inputs = [
        spec.model_copy(update={"limits": learn_limits([s.stats[index] for s in surveyed], False)})
        for index, spec in enumerate(inputs)
    ]

    def pack(rules: LayerRules, facts: dict[str, Any], metrics: dict[str, Any]) -> Bundle:
        return job.bundle(
            trained_files(recipe, layers, rng) | bed.files(),
            inputs,
            facts,
            classes=classes,
            tiling=tiling,
            head=recipe.head,
            variants=[FLOAT32],
            layer=rules,
            metrics=metrics,
        )

    data = digest(stats for layer in kept for stats in layer.stats) + repr(pixels)
    run = Run(recipe, job, data, PACKING_SECONDS[options.preset])
    defects = [name for name in classes if name not in (POWDER, PART)]
    if not run.notes:
        run.train(first_batches, until=VALIDATE_AT)
        draft = pack(LayerRules(area_limits=dict.fromkeys(defects, 1.0), severity=classes), {}, {})
        run.notes = _validate(draft, layers[len(fitted) :])
    run.train(all_batches)

    metrics = run.notes["metrics"]
    for name, figures in metrics["classes"].items():
        machine.say(f"  {name:<22}validation IoU {figures['iou']:.3f}")
    areas = _area_limits(kept, classes, run.notes["false_areas"])
    facts = {
        "steps": run.steps,
        "layers": len(kept),
        "held_out": [layer.name for layer in held_out],
        "pixels": dict(zip(classes, pixels.tolist(), strict=True)),
    }
    limits = {name: areas[name] for name in defects} | dict(options.area_limits)
    rules = LayerRules(area_limits=limits, severity=by_severity(classes), bed=bed.rules)
    return pack(rules, facts, {"validation": metrics})


def _check_classes(job: TrainingJob, classes: list[str]) -> None:
    if classes[0] != POWDER:
        raise FlawboxError(
            f"{job.options.dataset}: the first class must be powder, not {classes[0]}"
        )
    for name, _ in job.options.area_limits:
        if name not in classes or name in (POWDER, PART):
            raise FlawboxError(
                f"--area-limit: {name} is not a defect class of {job.options.dataset}"
            )


def _validate(bundle: Bundle, layers: Sequence[TrainingLayer]) -> dict[str, Any]:
    """Accuracy, and per class the most pixels claimed on a layer whose labels show none."""
    inspector, confusion = Inspector(bundle), Confusion(bundle.manifest.classes)
    false_areas = np.zeros(len(confusion.classes), int)
    total = sum(layer.labels.size for layer in layers)
    for layer in layers[:: int(np.ceil(total / MOST_VALIDATED_PIXELS[bundle.manifest.preset]))]:
        predicted = inspector.inspect_stack(layer.stack).mask()
        assert predicted is not None
        counts = confusion.add(layer.labels, predicted)
        false_areas = np.maximum(false_areas, counts.sum(0) * (counts.sum(1) == 0))
    inspector.close()
    return {"metrics": confusion.summary(), "false_areas": false_areas.tolist()}


def _area_limits(
    layers: Sequence[SurveyedLayer], classes: list[str], false_areas: list[int]
) -> dict[str, float]:
    """Above the false areas on clean layers, but below most labelled defects of the class."""
    speck = max(2e-5 * float(np.median([layer.area for layer in layers])), 16)
    limits = {}
    for index, name in enumerate(classes):
        labelled = [layer.pixels[index] for layer in layers if layer.pixels[index]] or [np.inf]
        limits[name] = round(max(min(1.5 * false_areas[index], np.median(labelled) / 4), speck))
    return {name: float(limit) for name, limit in limits.items()}
