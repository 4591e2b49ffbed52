"""`flawbox train board`: from good images to a bundle."""

import time
from contextlib import closing
from typing import Any

import numpy as np

from edge.base.errors import FlawboxError
from edge.base.parallel import usable_cores
from edge.bundle.archive import Bundle
from edge.bundle.manifest import BoardRules, Preset, Threshold
from edge.imaging.frame_checks import learn_limits
from edge.inspector.inspector import Inspector
from edge.tasks.board.judge import CLASSES
from edge.tasks.board.layout.book import LayoutBook, read_layouts, with_layouts
from edge.tasks.board.threshold import DEFAULT_RATE, explain_threshold
from export.bundling import FLOAT32, network_files, stored_weights
from trainer.board.calibrating import UNSET, Calibrated, calibrate, drop_strays
from trainer.board.dataset import FALSE_ALARM, BoardSample, board_samples, unpacked
from trainer.board.edge_recipe import EdgeRecipe
from trainer.board.holding_out import hold_out, require_enough, split_defects
from trainer.board.layout_step import picture_path, teach_layouts
from trainer.board.lessons import gather_lessons
from trainer.board.paper_recipe import PaperRecipe
from trainer.board.planted_trial import ROUNDS, PlantedTrial, try_planted
from trainer.board.recipe import BoardRecipe
from trainer.board.screening import find_broken, find_unusable
from trainer.board.second_look import plan_second_look
from trainer.board.set_aside import SetAside, show_set_aside, without
from trainer.board.survey import (
    BoardReader,
    SurveyedFrame,
    at_learned_depth,
    survey,
    usual_channels,
)
from trainer.fingerprint import digest
from trainer.job import TrainingJob
from trainer.loop import Run

REFERENCE_TILES = 2
_PACKING_SECONDS = 6
_DECOR_TRIES = 8  # frames


def train_board(job: TrainingJob) -> Bundle:
    with unpacked(job.options.dataset) as root:
        return _train(job, board_samples(root, "train"))


def _train(job: TrainingJob, samples: list[BoardSample]) -> Bundle:
    options, machine, kind = job.options, job.machine, _recipe(job.options.preset)
    samples, bits = at_learned_depth(samples, job.previous)
    good = [sample for sample in samples if not sample.is_defective]
    defective = [sample for sample in samples if sample.is_defective]
    if job.previous:
        channels: int = job.previous.manifest.inputs[0].channels
    else:
        channels = 1 if kind.grey_only or not good else usual_channels(good)
    reader = BoardReader(channels, job.calibrations, bits)
    rules, rate = _rules(job, reader)

    began = time.monotonic()
    surveyed = survey(good, reader, kind.patch, kind.strides)
    seconds_to_read = (time.monotonic() - began) / max(len(good), 1)
    frames, aside = _screen(job, surveyed, rules)
    layouts = _layouts(job, frames, reader)
    past: dict[str, Any] = job.previous.manifest.training if job.previous else {}
    seen_before = frozenset(past.get("trained_on", []))
    fitted, held_out = hold_out(frames, seen_before, rate or DEFAULT_RATE, options.seed)
    machine.say(
        f"Training on {len(fitted)} good {'colour' if channels == 3 else 'grey'} images; "
        f"{len(held_out)} more are held out for the threshold."
    )

    learned, checked = split_defects(defective, reader)
    taught = [sample for sample in good if sample.kind == FALSE_ALARM] + learned
    previous = Inspector(job.previous) if job.previous else None
    lessons = gather_lessons(taught, reader, previous, kind.patch)
    if taught:
        machine.say(f"The network learns from {len(lessons)} real defects and false alarms.")
    if not previous and (unmarked := [s.name for s in defective if not s.mask_path]):
        machine.say(
            f"{len(unmarked)} defective image(s), such as {unmarked[0]}, have no mask: "
            "they teach only the second look and the threshold."
        )

    rng = np.random.default_rng(options.seed)
    recipe = kind(job, reader, fitted, lessons, rng)
    if previous:
        if not (same_decor := _knows_decor(previous, fitted, reader)):
            machine.say(f"{previous.bundle.id} fails most of these boards: learning a new decor.")
        recipe.start_from(stored_weights(previous.bundle), same_decor)
    megapixels = float(np.mean([frame.shape[0] * frame.shape[1] for frame in held_out])) / 1e6
    per_frame = seconds_to_read + megapixels * kind.seconds_per_megapixel / usable_cores()
    packing = _PACKING_SECONDS + per_frame * (len(held_out) + len(checked) + 2 * ROUNDS)
    plan = plan_second_look(job, fitted, held_out, learned, checked, per_frame)
    packing += plan.seconds
    run = Run(recipe, job, digest(frame.stats for frame in surveyed) + str(len(samples)), packing)
    recipe.train(run, rng)

    batch = recipe.batches(rng)
    most_damaged = np.argsort(-batch["mask"].sum((1, 2)))[:REFERENCE_TILES]
    references = [{"tile": batch["tile"][[index]]} for index in most_damaged]
    files = network_files(recipe.scorer(rng), recipe.network, kind.tiling, references)

    variant, look = FLOAT32, None

    def pack(threshold: Threshold, metrics: dict[str, Any], aside: list[SetAside]) -> Bundle:
        limits = learn_limits([frame.stats for frame in without(frames, aside)], expect_board=True)
        facts = {
            "steps": run.steps,
            "no_layout": _declines_layout(job),
            "images": len(fitted),
            "lessons": len(lessons),
            "held_out": [frame.sample.name for frame in without(held_out, aside)],
            "set_aside": {entry.frame.sample.name: entry.reason for entry in aside},
            "trained_on": sorted(seen_before | {digest([frame.stats]) for frame in fitted}),
        }
        return job.bundle(
            files,
            [reader.inputs[0].model_copy(update={"limits": limits})],
            facts,
            classes=CLASSES,
            tiling=kind.tiling,
            head="scores",
            variants=[variant.model_copy(update={"threshold": threshold})],
            board=rules,
            second_look=look,
            metrics=metrics,
        )

    whole, strays = drop_strays(plan.attach(pack(UNSET, {}, aside), reader), fitted)
    files, variant, look = dict(whole.files), whole.manifest.variants[0], whole.manifest.second_look
    with closing(Inspector(pack(UNSET, {}, aside))) as draft:
        found = calibrate(draft, reader, held_out, checked, learned, rate)
    show_set_aside(job, aside + strays + found.strays, len(aside))
    aside += strays + found.strays
    with closing(Inspector(pack(found.threshold, {}, aside))) as inspector:
        trial = try_planted(inspector, [f.sample for f in without(held_out, aside)], reader)
    return with_layouts(
        pack(found.threshold, _account(job, found, trial, run.steps), aside), layouts
    )


def _screen(
    job: TrainingJob, frames: list[SurveyedFrame], rules: BoardRules
) -> tuple[list[SurveyedFrame], list[SetAside]]:
    """The frames to trust, and the others."""
    aside = find_unusable(frames)
    if job.options.preset == "edge":  # the paper preset's weights are another backbone's
        aside += find_broken(without(frames, aside), rules, job)
    show_set_aside(job, aside)
    frames = without(frames, aside)
    require_enough(frames, str(job.options.dataset))
    if (parts := len({frame.group for frame in frames})) < len(frames):
        job.machine.say(
            f"The {len(frames)} good images show {parts} different part{'s' * (parts > 1)}; "
            "near-copies count once."
        )
    return frames, aside


def _knows_decor(previous: Inspector, frames: list[SurveyedFrame], reader: BoardReader) -> bool:
    """Corrected false alarms fail by definition, so they say nothing about it."""
    plain = [frame.sample for frame in frames if frame.sample.kind != FALSE_ALARM]
    tried = plain[:: 1 + len(plain) // _DECOR_TRIES]
    passed = sum(previous.inspect_stack(reader.image(s)).verdict == "pass" for s in tried)
    return 2 * passed >= len(tried)


def _declines_layout(job: TrainingJob) -> bool:
    """As the user says, or else as was said for the model we start from."""
    was = job.previous
    inherited = was and was.manifest.training.get("no_layout") and not read_layouts(was)
    return job.options.no_layout or bool(inherited)


def _layouts(
    job: TrainingJob, frames: list[SurveyedFrame], reader: BoardReader
) -> LayoutBook | None:
    if _declines_layout(job):
        job.machine.say("No layout, as asked. Only the surface is judged.")
        return None
    picture = picture_path(job.options.out) if job.machine.leads else None
    good, scale = [frame.sample for frame in frames], job.scale(reader.inputs)
    parts = [frame.group for frame in frames]
    return teach_layouts(good, reader, scale, picture, job.machine.say, job.previous, parts)


def _recipe(preset: Preset) -> type[BoardRecipe]:
    return EdgeRecipe if preset == "edge" else PaperRecipe


def _rules(job: TrainingJob, reader: BoardReader) -> tuple[BoardRules, float | None]:
    """What the user states, or else what was stated for the model we start from."""
    options, rules, rate = job.options, BoardRules(), None
    if job.previous:
        was = job.previous.manifest
        threshold = was.variants[0].threshold
        assert was.board and threshold
        rules, rate = was.board, threshold.false_reject_rate if threshold.rate_is_stated else None
    rules = BoardRules(
        min_defect_mm=rules.min_defect_mm
        if options.min_defect_mm is None
        else options.min_defect_mm,
        ignore=options.ignore or rules.ignore,
    )
    if job.scale(reader.inputs) is None and rules.min_defect_mm:
        raise FlawboxError("--min-defect-mm needs a scale: give --calibration or --mm-per-pixel")
    return rules, options.false_reject_rate or rate


def _account(
    job: TrainingJob, found: Calibrated, trial: PlantedTrial, steps: int
) -> dict[str, Any]:
    """Tells the user what to expect, and gives the same for the manifest."""
    job.machine.say(explain_threshold(found.threshold))
    metrics = {"planted_defects": {"each": ROUNDS, "gross": trial.gross, "fine": trial.fine}}
    if count := len(found.defect_scores):
        caught = sum(score > found.threshold.level for score in found.defect_scores)
        job.machine.say(f"It catches {caught} of {count} held-out defective frames.")
        metrics["held_out_defects"] = {"frames": count, "caught": caught}
    job.machine.say(str(trial))
    if not (trial.passed or job.options.demo):
        raise FlawboxError(
            f"{job.options.out}: not written: after {steps} steps the model misses obvious "
            "defects. Run the same command with more --minutes to continue; if that does "
            "not help, look for defective boards among the good images"
        )
    return metrics
