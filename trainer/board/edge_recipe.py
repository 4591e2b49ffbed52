"""Trains the edge autoencoder.

A network that sees the same patches for too long learns the artificial defects by heart, and finds
fewer real ones. Spare time goes to several briefly trained members, whose mean a last one learns.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from trainer.blocks import STEM_STRIDE, for_export
from trainer.board.blemishes import find_blemishes
from trainer.board.edge_batches import BATCH, SIDE, EdgeBatches
from trainer.board.edge_network import EdgeAutoencoder, EdgeScorer
from trainer.board.lessons import Lesson
from trainer.board.patches import balanced_pool
from trainer.board.recipe import BoardRecipe
from trainer.board.survey import BoardReader, SurveyedFrame
from trainer.board.textures import load_textures
from trainer.job import Job
from trainer.loop import Run
from trainer.muon import edge_optimizers, follow_schedule
from trainer.recipe import Batch

MEMBER_EPOCHS, FEWEST_MEMBER_STEPS = 24, 1500
FEWEST_MEMBERS, MOST_MEMBERS = 3, 8
MEMBERS_SHARE = 0.6  # of the time, at most
_MEMBERS_ASKED = 3  # per step
_PACING_STEPS = 200
_SEARCHES = (0.1, 0.25, 0.45, 0.7)  # when the first network looks for blemishes
_SEARCHED_TILES = 768
_REPAIR_WEIGHT = 2.0


class EdgeRecipe(BoardRecipe):
    patch, strides = 256, (128, 128)
    tiling, seconds_per_megapixel = EdgeScorer.tiling, 0.03
    network: EdgeAutoencoder
    batches: EdgeBatches

    def __init__(
        self,
        job: Job,
        reader: BoardReader,
        frames: Sequence[SurveyedFrame],
        lessons: Sequence[Lesson],
        rng: np.random.Generator,
    ) -> None:
        self._machine, self._channels, self._goes_on = (
            job.machine,
            reader.channels,
            bool(job.previous),
        )
        pool = balanced_pool(frames, reader, self.patch, rng)
        self.batches = EdgeBatches(pool, load_textures(job.options.textures, rng), lessons)
        pixels = min(
            sum(f.shape[0] * f.shape[1] for f in frames), len(pool.patches) * self.patch**2
        )
        per_step = BATCH * SIDE**2 * job.machine.processes
        self._member_steps = max(MEMBER_EPOCHS * pixels / per_step, FEWEST_MEMBER_STEPS)

        self.network = EdgeAutoencoder(reader.channels)
        self.network.stem.adapt_to(torch.from_numpy(self.batches.good_tiles(rng, 96)))
        self.network.to(job.machine.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        rate = 0.001 if job.previous else 0.004  # at the full rate it would forget what it knew
        self.optimizers = edge_optimizers(self.network, rate, weight_decay=0.05)
        self._members: list[EdgeAutoencoder] = []
        self._ends: list[float] = []  # of each network's training, in shares of the time

    def train(self, run: Run, rng: np.random.Generator) -> None:
        if not self._ends:
            run.train(self.batches, until=_SEARCHES[0], steps=_PACING_STEPS)
            self._ends = self._plan(run.steps / max(run.progress, 1e-9))
        elif run.progress > self._ends[len(self._members)] + self._ends[0] / 4:
            self._cut_plan_short()
        for share in _SEARCHES:
            if run.progress <= share * self._ends[0]:
                run.train(self.batches, share * self._ends[0])
                self._gather_blemishes(run, rng)
        for end in self._ends[len(self._members) : -1]:
            run.train(self.batches, end)
            self._gather_blemishes(run, rng)
            self._members.append(copy.deepcopy(self.network).eval())
            if not self._distils:
                self._start_afresh()
        run.train(self.batches)

    def loss(self, network: nn.Module, batch: Batch) -> torch.Tensor:
        odds, repair = (output.float() for output in network(batch["tile"]))
        loss = _REPAIR_WEIGHT * F.smooth_l1_loss(repair, batch["repair"], beta=0.25)
        if not self._distils:
            return loss + _damage_loss(odds, batch["mask"])
        with torch.no_grad():
            asked = torch.randperm(len(self._members))[:_MEMBERS_ASKED]
            mean = torch.stack([self._members[i](batch["tile"])[0] for i in asked]).float().mean(0)
        # Verdicts turn on the high scores. The weights are the student's, so the mean is unbiased.
        return loss + ((odds - mean) ** 2 * (0.25 + (odds.detach() + 2).sigmoid())).mean()

    def before_step(self, step: int, progress: float) -> bool:
        start, end = [0, *(self._ends or [1])][len(self._members) :][:2]
        follow_schedule(self.optimizers, (progress - start) / (end - start))
        return True

    def scorer(self, rng: np.random.Generator) -> nn.Module:
        scorer = EdgeScorer(cast(EdgeAutoencoder, for_export(self.network)))
        scorer.scale_to(torch.from_numpy(self.batches.good_tiles(rng, 256)))
        return scorer

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "ends": self._ends,
            "members": [member.state_dict() for member in self._members],
            "blemishes": [torch.from_numpy(blemish) for blemish in self.batches.blemishes],
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._ends = state["ends"]
        for weights in state["members"]:
            self._members.append(copy.deepcopy(self.network).eval())
            self._members[-1].load_state_dict(weights)
        self.batches = replace(self.batches, blemishes=[b.numpy() for b in state["blemishes"]])

    @property
    def _distils(self) -> bool:
        return len(self._members) == len(self._ends) - 1 > 0

    def _plan(self, expected_steps: float) -> list[float]:
        share = self._member_steps / expected_steps
        members = min(int(MEMBERS_SHARE / share), MOST_MEMBERS)
        if self._goes_on or members < FEWEST_MEMBERS:
            return [1]
        self._machine.say(
            f"There is time for {members} networks, and for a last to learn their mean."
        )
        return [*(share * number for number in range(1, members + 1)), 1]

    def _cut_plan_short(self) -> None:
        """Resumed with fewer minutes: the members still to come would stay untrained."""
        self._ends = [*self._ends[: len(self._members)], 1]
        if self._members:
            self.network.load_state_dict(self._members[-1].state_dict())

    def _gather_blemishes(self, run: Run, rng: np.random.Generator) -> None:
        if run.steps >= _PACING_STEPS / 2:
            tiles = self.batches.good_tiles(rng, _SEARCHED_TILES)
            found = find_blemishes(self.network, tiles, self._machine)
            self.batches = replace(self.batches, blemishes=[*self.batches.blemishes, *found])

    def _start_afresh(self) -> None:
        """New weights; the stem keeps its whitening."""
        self.network.load_state_dict(
            dict(EdgeAutoencoder(self._channels).named_parameters()), False
        )
        for optimizer in self.optimizers:
            optimizer.state.clear()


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
