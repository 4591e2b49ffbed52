"""The toy board bundle with a second look. Its backbone tells round specks from long scratches."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from edge.backends.backbone import CROP_SIDE, FEATURES
from edge.backends.cpu import CpuBackend
from edge.bundle.archive import BACKBONE_REFERENCE, FUSION
from edge.bundle.manifest import SecondLookRules, backbone_member
from edge.bundle.reference import ReferenceTile, pack_reference
from edge.inspector.inspector import Inspector
from edge.tasks.board.second_look.bank import thin_surroundings
from edge.tasks.board.second_look.examples import Label
from edge.tasks.board.second_look.fitting import fit_fusion
from edge.tasks.board.second_look.looking import SecondLook
from tests.toy_bundles import board_bundle, board_image, convolution_graph

SPECK, SCRATCH = (12, 12), (70, 8)  # good boards have the first
RULES = SecondLookRules(floor=0.5, backbone="toy")


def marked_board(shape, seed=0, grey=80, x=140, y=100):
    image = board_image(seed=seed)
    image[y : y + shape[1], x : x + shape[0]] = grey
    return image[..., None]


def toy_backbone(seed=0):
    """Its tokens are a random projection of each patch's darkness, of unit length."""
    weight = np.random.default_rng(seed).normal(0, 1, (FEATURES, 3, 14, 14))
    graph = convolution_graph(weight, -230 * weight.sum((1, 2, 3)), 14, normalized=True)
    feed = {"tile": np.dstack([board_image(CROP_SIDE, CROP_SIDE, [(9, 9, 40, 40)])] * 3)[None]}
    with closing(CpuBackend(graph, "toy")) as backend:
        reference = ReferenceTile(feed, next(backend.run([feed])))
    return {backbone_member("float32"): graph, BACKBONE_REFERENCE: pack_reference([reference])}


def second_look_bundle(labelled=(), **changes):
    """Fitted on boards with specks, and on `labelled` frames as (image, label, mask)."""
    plain = board_bundle(**changes)
    variant = plain.manifest.variants[0].model_copy(update={"backbone": "float32"})
    manifest = plain.manifest.model_copy(update={"variants": [variant]})
    draft = replace(plain, manifest=manifest, files={**plain.files, **toy_backbone()})
    good = [
        (marked_board(SPECK, n, 70 + 2 * n), Label(role="good", part=n), None) for n in range(10)
    ]
    look = SecondLook(RULES, manifest.tiling)
    with closing(Inspector(draft)) as inspector:
        examples = [
            look.example(image, inspector.network_map(image), inspector.backend, label, (), mask)
            for image, label, mask in [*good, *labelled]
        ]
    return replace(
        draft,
        manifest=manifest.model_copy(update={"second_look": RULES}),
        files={**draft.files, FUSION: fit_fusion(thin_surroundings(examples)).to_bytes()},
    )
