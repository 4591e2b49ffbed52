"""Proposes a product's next version from the operator's corrections, and installs it if wanted."""

import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from edge.base.errors import FlawboxError
from edge.base.findings import Verdict
from edge.base.result import Result
from edge.box.replaying import replay_stored
from edge.box.running import open_product
from edge.bundle.archive import Bundle
from edge.config import Config
from edge.inspector.parts import PartInspector
from edge.inspector.refining import Refined, refine
from edge.store.catalogue import Entry
from edge.store.library import Library
from edge.store.teaching import TaughtPicture, TeachingSets

MOST_COMPARED, FEWEST_COMPARED = 1000, 20
_SECONDS = 40  # after which the comparison with stored parts stops


@dataclass(frozen=True)
class Refinement:
    """A version that is not installed yet, and what it would change."""

    entry: Entry  # the version that it was made from
    bundles: dict[str, Bundle]  # by the digest of the bundle that each replaces
    corrections: int  # the pictures that it learned from
    right_before: int  # of those, judged as the operator says
    right_after: int
    compared: int  # the newest stored parts
    changes: list[tuple[Result, Verdict]]
    state_dir: Path
    pictures: list[TaughtPicture]  # the teaching set as it was


def propose_refinement(config: Config, library: Library, product: str) -> Refinement:
    """Changes nothing. Refuses a fit that would pass a confirmed defect which fails now."""
    deadline, entry = time.monotonic() + _SECONDS, library.catalogue().find(product)
    if entry != library.catalogue().current(entry.name):
        raise FlawboxError(f"{product} is not the current version of {entry.name}")
    state_dir = config.box.state_dir
    pictures = TeachingSets(state_dir).pictures(entry.name)
    with closing(open_product(library, entry, config)) as running:
        refined = refine(running.parts.inspectors, sorted(pictures, key=_telling_first))
        if not (pictures or refined.bundles):  # else it forgets what it had learned
            raise FlawboxError(f"{entry.name}: has no corrections to learn from yet")
        _require_a_safe_change(entry.name, refined)
        compared, changes = 0, []
        parts = PartInspector(refined.inspectors)
        for old, new in replay_stored(config, library, entry.name, parts, MOST_COMPARED):
            if old.verdict != "error":
                compared += 1
                changes += [(old, new.verdict)] * (new.verdict != old.verdict)
            if compared >= FEWEST_COMPARED and time.monotonic() > deadline:
                break
    learned = refined.corrections, refined.right_before, refined.right_after
    return Refinement(entry, refined.bundles, *learned, compared, changes, state_dir, pictures)


def accept_refinement(library: Library, refinement: Refinement) -> Entry:
    """The version before stays, for a rollback."""
    name = refinement.entry.name
    # Looking through the changed verdicts, the operator may have confirmed one as a defect.
    if TeachingSets(refinement.state_dir).pictures(name) != refinement.pictures:
        raise FlawboxError(f"{name}: the corrections have changed meanwhile; learn from them again")
    return library.revise(refinement.entry, refinement.bundles)


def _telling_first(picture: TaughtPicture) -> tuple[bool, float]:
    """Sorts corrections: first those where the box was wrong, and then the newest."""
    return picture.label not in ("false_alarm", "missed"), -picture.path.stat().st_mtime


def _require_a_safe_change(product: str, refined: Refined) -> None:
    if not refined.bundles:
        raise FlawboxError(
            f"{product}: the corrections would change nothing; if the model still gets them "
            "wrong, download them and train again"
        )
    if lost := refined.lost:
        raise FlawboxError(
            f"{product}: not refined, since {len(lost)} confirmed defect(s) that fail now would "
            f"pass, such as result {lost[0].result_id}; check that the false alarms are good parts"
        )
