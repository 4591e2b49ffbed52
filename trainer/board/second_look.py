"""Gives a newly trained network its second look."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edge.base.errors import FlawboxError
from edge.base.parallel import map_ahead, usable_cores
from edge.bundle.archive import BACKBONE_REFERENCE, FUSION, Bundle
from edge.bundle.manifest import SecondLookRules, backbone_member
from edge.inspector.inspector import Inspector
from edge.tasks.board.second_look.bank import thin_surroundings
from edge.tasks.board.second_look.examples import Example, Label
from edge.tasks.board.second_look.fitting import fit_fusion
from edge.tasks.board.second_look.looking import SecondLook
from trainer.board.dataset import FALSE_ALARM, BoardSample
from trainer.board.spot_backbone import SPOT_BACKBONE, backbone_files
from trainer.board.survey import BoardReader, SurveyedFrame
from trainer.job import TrainingJob

FEWEST_GOOD, MOST_GOOD, MOST_DEFECTIVE = 8, 300, 200  # frames
_TIME_SHARE = 0.14  # of the command's, for the good frames
_UNDER_FLOOR = 0.5  # of the good frames; a lower floor costs more looks, and catches no more
_CONTEXT, _BLUR, _BRIDGED_GAP = 224, 1.0, 60  # pixels
_SECONDS_TO_DESCRIBE = 0.18  # one frame's spots, on one slow core
_GATE_SECONDS = 25  # that the backbone adds to the export on one core


@dataclass(frozen=True)
class SecondLookPlan:
    """The frames that the second look will be fitted on, chosen before training for its time."""

    files: dict[str, bytes]  # the backbone's, if there is one
    labelled: list[tuple[BoardSample, Label]]
    seconds: float

    def attach(self, draft: Bundle, reader: BoardReader) -> Bundle:
        """`draft` with a second look. Its threshold is still to be set."""
        if not self.labelled:
            return draft
        if not self.files:
            with closing(Inspector(draft)) as inspector:
                images = map_ahead(reader.image, [sample for sample, _ in self.labelled], 1)
                maps = (inspector.inspect_stack(image).scores for image in images)
                floor = np.quantile(
                    [scores.max() for scores in maps if scores is not None], _UNDER_FLOOR
                )
            return _with(draft, SecondLookRules(floor=floor, bridged_gap=_BRIDGED_GAP), {})

        variant = draft.manifest.variants[0].model_copy(update={"backbone": "float32"})
        manifest = draft.manifest.model_copy(update={"variants": [variant]})
        draft = replace(draft, manifest=manifest, files={**draft.files, **self.files})
        with closing(Inspector(draft)) as inspector:
            rules = SecondLookRules(
                floor=0,
                backbone=f"timm/{SPOT_BACKBONE}",
                context=_CONTEXT,
                blur=_BLUR,
                bridged_gap=_BRIDGED_GAP,
            )
            examples = self._examples(inspector, reader, rules, good=True)
            floor = float(np.quantile([example.label.top for example in examples], _UNDER_FLOOR))
            rules = rules.model_copy(update={"floor": floor})
            examples += self._examples(inspector, reader, rules, good=False)
        return _with(draft, rules, {FUSION: fit_fusion(thin_surroundings(examples)).to_bytes()})

    def _examples(
        self, inspector: Inspector, reader: BoardReader, rules: SecondLookRules, good: bool
    ) -> list[Example]:
        assert inspector.manifest.board
        look = SecondLook(rules, inspector.manifest.tiling, inspector.manifest.board.ignore)
        chosen = [pair for pair in self.labelled if (pair[1].role == "good") == good]
        images = map_ahead(reader.image_and_mask, [sample for sample, _ in chosen], 1)
        return [
            look.example(image, inspector.network_map(image), inspector.backend, label, (), mask)
            for (_, label), (image, mask) in zip(chosen, images, strict=True)
        ]


def plan_second_look(
    job: TrainingJob,
    fitted: Sequence[SurveyedFrame],
    held_out: Sequence[SurveyedFrame],
    defective: Sequence[BoardSample],
    checked: Sequence[BoardSample],
    seconds_per_frame: float,
) -> SecondLookPlan:
    """The paper preset gets none, as published."""
    if job.options.preset != "edge":
        return SecondLookPlan({}, [], 0)
    files = _backbone(job)
    each = seconds_per_frame + bool(files) * _SECONDS_TO_DESCRIBE / usable_cores()
    count = int(np.clip(_TIME_SHARE * 60 * job.options.minutes / each, FEWEST_GOOD, MOST_GOOD))
    labelled = [_label(f.sample, "good", f.group) for f in _most_telling(fitted)[:count]]
    if files:
        labelled += [_label(f.sample, "held_out", f.group) for f in held_out]
        some = defective[:: 1 + len(defective) // (MOST_DEFECTIVE + 1)]
        labelled += [_label(sample, "defective") for sample in some]
        labelled += [_label(s, "checked") for s in checked[:: 1 + len(checked) // MOST_DEFECTIVE]]
    gate = _GATE_SECONDS / usable_cores() if files and job.options.export_seconds else 0
    return SecondLookPlan(files, labelled, each * len(labelled) + gate)


def _label(sample: BoardSample, role: Any, part: int = 0) -> tuple[BoardSample, Label]:
    known = {"origin": sample.name, "is_correction": sample.kind == FALSE_ALARM}
    return sample, Label(role=role, part=part, kind=sample.defect_kind, **known)


def _backbone(job: TrainingJob) -> dict[str, bytes]:
    options, members = job.options, (backbone_member("float32"), BACKBONE_REFERENCE)
    if not options.with_backbone:
        return {}
    if job.previous and members[0] in job.previous.files and not options.second_look_weights:
        return {name: job.previous.files[name] for name in members}
    try:
        return backbone_files(options.second_look_weights)
    except FlawboxError as error:
        if options.second_look or options.second_look_weights:
            raise
        job.machine.say(f"No backbone for the second look, so it will catch less: {error}")
        return {}


def _most_telling(frames: Sequence[SurveyedFrame]) -> list[SurveyedFrame]:
    """Corrected false alarms first, then one frame of each part, then their near-copies."""
    shuffled = [frames[index] for index in np.random.default_rng(0).permutation(len(frames))]
    chosen = {frame.group: frame for frame in shuffled}
    return sorted(shuffled, key=lambda f: (f.sample.kind != FALSE_ALARM, chosen[f.group] is not f))


def _with(draft: Bundle, rules: SecondLookRules, files: dict[str, bytes]) -> Bundle:
    manifest = draft.manifest.model_copy(update={"second_look": rules})
    return replace(draft, manifest=manifest, files={**draft.files, **files})
