"""What a board preset adds to a training recipe."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from edge.imaging.tiling import Tiling
from trainer.board.lessons import Lesson
from trainer.board.survey import BoardReader, SurveyedFrame
from trainer.job import TrainingJob
from trainer.loop import Run
from trainer.recipe import DrawBatch, Recipe


class BoardRecipe(Recipe):
    """The base of the board presets' recipes."""

    patch: ClassVar[int]  # the side of the patches cut from training frames
    strides: ClassVar[tuple[int, int]]
    grey_only: ClassVar[bool] = False
    tiling: ClassVar[Tiling]
    seconds_per_megapixel: ClassVar[float]  # of inference on one slow core, to plan the time

    batches: DrawBatch  # gives "tile" with defects painted in and their "mask", at least

    @abstractmethod
    def __init__(
        self,
        job: TrainingJob,
        reader: BoardReader,
        frames: Sequence[SurveyedFrame],
        lessons: Sequence[Lesson],
        rng: np.random.Generator,
    ) -> None: ...

    def start_from(self, weights: dict[str, torch.Tensor], same_decor: bool) -> None:
        self.network.load_state_dict(weights)

    def train(self, run: Run, rng: np.random.Generator) -> None:
        run.train(self.batches)

    @abstractmethod
    def scorer(self, rng: np.random.Generator) -> nn.Module:
        """The trained network, on the CPU, as a function from uint8 tiles to anomaly scores."""
