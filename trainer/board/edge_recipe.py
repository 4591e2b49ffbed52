"""Trains the edge autoencoder."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from trainer.blocks import STEM_STRIDE, for_export, stored_pixel_kernels
from trainer.board.blemishes import find_blemishes
from trainer.board.edge_batches import EdgeBatches
from trainer.board.edge_network import EdgeAutoencoder, EdgeScorer
from trainer.board.lessons import Lesson
from trainer.board.patches import balanced_pool
from trainer.board.prototypes import choose_prototypes
from trainer.board.real_defects import lift_defects
from trainer.board.recipe import BoardRecipe
from trainer.board.survey import BoardReader, SurveyedFrame
from trainer.board.teacher import Teacher
from trainer.board.textures import load_textures
from trainer.job import TrainingJob
from trainer.loop import Run
from trainer.muon import edge_optimizers, follow_schedule
from trainer.recipe import Batch

_SEARCHES = (0.1, 0.25, 0.45, 0.7)  # when it looks for blemishes, in shares of the time
_STEPS_BEFORE_SEARCH = 100
_SEARCHED_TILES = _DESCRIBED_TILES = 768
_TAUGHT_TILES = 2  # of a batch: for each, the teacher costs a third of the network's whole step
_RATE, _WEIGHT_DECAY = 0.004, 0.05
_GENTLE_RATE = 0.001  # at the full rate it would forget what it knew
_OF_ONE_DECOR = ("prototypes", "from_teacher.", "stem.mean", "stem.whitening", "stem.kernels")
_SURE_ODDS, _LEAST_NEED = 2.0, 0.1
_RANKING_WEIGHT, _REPAIR_WEIGHT, _DESCRIPTOR_WEIGHT = 0.3, 2.0, 6.0
_BLOCK, _LEAST_DAMAGED = 12, 0.03  # cells a side, and the share of them that makes a block count


class EdgeRecipe(BoardRecipe):
    """The recipe of the `edge` board preset."""

    patch, strides = 256, (128, 128)
    tiling, seconds_per_megapixel = EdgeScorer.tiling, 0.03
    network: EdgeAutoencoder
    batches: EdgeBatches

    def __init__(
        self,
        job: TrainingJob,
        reader: BoardReader,
        frames: Sequence[SurveyedFrame],
        lessons: Sequence[Lesson],
        rng: np.random.Generator,
    ) -> None:
        self._machine = machine = job.machine
        self.network = EdgeAutoencoder(reader.channels)
        self._teacher = Teacher(job.options.backbone_weights, self.network.from_teacher)
        pool = balanced_pool(frames, reader, self.patch, rng)
        textures = load_textures(job.options.textures, rng)
        self.batches = EdgeBatches(pool, textures, lessons, lift_defects(lessons))

        self.network.stem.adapt_to(torch.from_numpy(self.batches.good_tiles(rng, 96)))
        for module in (self.network, self._teacher):
            module.to(machine.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        with machine.autocast():
            self._teacher.adapt_to([machine.place(self.batches(rng))["tile"] for _ in range(12)])
        self.optimizers = edge_optimizers(self.network, _RATE, _WEIGHT_DECAY)

    def start_from(self, weights: dict[str, torch.Tensor], same_decor: bool) -> None:
        """From another decor it takes how defects look, but not what counts as good surface."""
        if same_decor:
            self.network.load_state_dict(weights)
            self.optimizers = edge_optimizers(self.network, _GENTLE_RATE, _WEIGHT_DECAY)
        else:
            general = {k: v for k, v in weights.items() if not k.startswith(_OF_ONE_DECOR)}
            self.network.load_state_dict(general, strict=False)
            self.network.stem.set_pixel_kernels(stored_pixel_kernels(weights))

    def train(self, run: Run, rng: np.random.Generator) -> None:
        for share in _SEARCHES:
            if run.progress <= share:
                run.train(self.batches, share)
                self._gather_blemishes(run, rng)
                self._favour_missed_lessons()
        run.train(self.batches)

    def loss(self, network: nn.Module, batch: Batch) -> torch.Tensor:
        odds, repair, descriptors = (output.float() for output in network(batch["tile"]))
        taught = self._teacher(batch["tile"][:_TAUGHT_TILES])
        return (
            _damage_loss(odds, batch["mask"])
            + _RANKING_WEIGHT * _ranking_loss(odds, batch["mask"])
            + _REPAIR_WEIGHT * F.smooth_l1_loss(repair, batch["repair"], beta=0.25)
            + _DESCRIPTOR_WEIGHT * F.mse_loss(descriptors[:_TAUGHT_TILES], taught)
        )

    def before_step(self, step: int, progress: float) -> bool:
        follow_schedule(self.optimizers, progress)
        return True

    def scorer(self, rng: np.random.Generator) -> nn.Module:
        self._update_prototypes(rng)
        scorer = EdgeScorer(cast(EdgeAutoencoder, for_export(self.network)))
        scorer.scale_to(torch.from_numpy(self.batches.good_tiles(rng, 256)))
        return scorer

    def state(self) -> dict[str, Any]:
        return super().state() | {"blemishes": [*map(torch.from_numpy, self.batches.blemishes)]}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.batches = replace(self.batches, blemishes=[b.numpy() for b in state["blemishes"]])

    @torch.no_grad()
    def _update_prototypes(self, rng: np.random.Generator) -> None:
        """The prototypes of the model that training started from remain candidates."""
        network, known = self.network.eval(), self.network.prototypes
        tiles = self.batches.good_tiles(rng, _DESCRIBED_TILES)
        tiles = np.stack([*tiles, *self.batches.false_alarm_tiles(rng)])
        descriptors = [
            network(batch.to(known.device))[2].permute(0, 2, 3, 1).flatten(0, 2)
            for batch in torch.from_numpy(tiles).split(16)
        ]
        known.copy_(choose_prototypes(torch.cat([*descriptors, known[known.any(1)]]), len(known)))

    def _gather_blemishes(self, run: Run, rng: np.random.Generator) -> None:
        if run.steps >= _STEPS_BEFORE_SEARCH:
            tiles = self.batches.good_tiles(rng, _SEARCHED_TILES)
            found = find_blemishes(self.network, tiles, self._machine)
            self.batches = replace(self.batches, blemishes=[*self.batches.blemishes, *found])

    @torch.no_grad()
    def _favour_missed_lessons(self) -> None:
        """Those that the network still gets wrong are drawn more often."""
        network, needs = self.network.eval(), []
        for lesson in self.batches.lessons:
            batch = self._machine.place({"tile": lesson.patch[None], "mask": lesson.mask[None]})
            odds = F.avg_pool2d(network(batch["tile"])[0], 3, 1, 1)[0]
            marked = F.max_pool2d(batch["mask"].float(), STEM_STRIDE) > 0
            sureness = odds[marked].max() if marked.any() else -odds.max()
            needs.append(_LEAST_NEED + torch.sigmoid(_SURE_ODDS - sureness).item())
        if needs:
            self.batches = replace(self.batches, lesson_shares=np.divide(needs, sum(needs)))


def _damage_loss(odds: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Cross-entropy in which small defects, and the good cells that look worst, weigh most.

    One stray cell fails a board, so the mean error over good cells says little.
    """
    damaged = (3 * F.avg_pool2d(mask[:, None].float(), STEM_STRIDE)).clamp(max=1)
    near = F.max_pool2d(damaged, 3, 1, 1) > 0
    weights = damaged * (F.avg_pool2d(damaged, 9, 1, 4) + 0.05).rsqrt()
    missed = (F.softplus(-odds) * weights).sum() / (weights.sum() + 1)
    alarms = F.softplus(odds)
    clear = (alarms * ~near).flatten()
    worst = clear.topk(len(clear) // 100, sorted=False).values.mean()
    return (missed + worst) / 2 + 2 * clear.mean() + (alarms * near * (damaged == 0)).mean()


def _ranking_loss(odds: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """A board is judged by its peak, so each defect's peak should top that of every good area."""
    smooth, cells = F.avg_pool2d(odds, 3, 1, 1), F.max_pool2d(mask[:, None].float(), STEM_STRIDE)
    good = smooth.masked_fill(F.max_pool2d(cells, 5, 1, 2) > 0, -torch.inf).amax((1, 2, 3))
    block = min(_BLOCK, *odds.shape[2:])
    peaks = F.max_pool2d(smooth.masked_fill(cells == 0, -torch.inf), block)
    defects = peaks[F.avg_pool2d(cells, block) > _LEAST_DAMAGED]
    return F.softplus(good - defects[:, None]).sum() / max(len(good) * len(defects), 1)
