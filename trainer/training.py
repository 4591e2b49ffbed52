"""Runs one training job of either task and writes its bundle."""

import torch

from edge.base.allocator import reuse_freed_memory
from edge.base.errors import FlawboxError
from edge.base.messages import TaskName
from edge.bundle.archive import save_bundle
from trainer.exporting import export_bundle
from trainer.job import TrainingJob
from trainer.machine import open_machine
from trainer.options import TrainOptions


def train(task: TaskName, options: TrainOptions, started: float) -> None:
    """`started` is the time.monotonic() from which `options.minutes` counts."""
    if task == "board":
        from trainer.board.training import train_board as train_task
    else:
        from trainer.layer.training import train_layer as train_task

    reuse_freed_memory()
    torch.manual_seed(options.seed)
    with open_machine() as machine:
        bundle = train_task(TrainingJob.begin(task, options, machine, started))
    if not machine.leads:
        return
    save_bundle(bundle, options.out)  # safe on disk, whatever becomes of the export
    options.checkpoint.unlink(missing_ok=True)
    if options.export_seconds:
        try:
            bundle, _ = export_bundle(bundle, options.dataset, say=machine.say)
            save_bundle(bundle, options.out)
        except FlawboxError as error:
            machine.say(f"No int8 variant: {error}")
    variants = ", ".join(variant.name for variant in bundle.manifest.variants)
    print(f"Wrote {options.out}: {bundle.id} ({variants})")
