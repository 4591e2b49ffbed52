"""Runs one training job of either task and writes its bundle."""

import torch

from edge.bundle.archive import save_bundle
from edge.bundle.manifest import Task
from trainer.job import Job
from trainer.machine import open_machine
from trainer.options import TrainOptions


def train(task: Task, options: TrainOptions, started: float) -> None:
    """`started` is the time.monotonic() from which `options.minutes` counts."""
    if task == "board":
        from trainer.board.training import train_board as train_task
    else:
        from trainer.layer.training import train_layer as train_task

    torch.manual_seed(options.seed)
    with open_machine() as machine:
        bundle = train_task(Job.begin(task, options, machine, started))
        if machine.leads:
            save_bundle(bundle, options.out)
            options.checkpoint.unlink(missing_ok=True)
            print(f"Wrote {options.out} ({bundle.id})")
