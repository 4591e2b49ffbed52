"""Which models a box has, and which one is selected. Each change gives a new catalogue."""

import hashlib
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from edge.base.errors import FlawboxError
from edge.base.messages import TaskName
from edge.base.records import Record
from edge.bundle.manifest import Precision

KEPT_VERSIONS = 5  # per product

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Entry(Record):
    """One installed version of a product's model."""

    name: str
    """The product."""
    id: str
    """The `model` of its results."""
    task: TaskName
    digest: Digest
    """Names the stored bundle."""
    installed_at: AwareDatetime
    variant: str
    backend: str
    precision: Precision
    """With `variant` and `backend`: what was chosen at its last self-test."""
    displaced: str | None = None
    """The product that was selected until this was installed."""
    withdrawn: bool = False
    """Rolled back."""
    sides: dict[str, Digest] = {}
    """The bundles of the sides that have their own, by source."""
    covers_other_sides: bool = True
    """False if the product was installed side by side, so that `digest` is one side's."""

    @property
    def key(self) -> tuple[str, str]:
        return self.name.casefold(), self.digest + "".join(map(str, sorted(self.sides.items())))

    def as_side_of(self, older: "Entry | None", side: str) -> "Entry":
        """The version in which this entry's bundle judges `side`, and the rest is as in `older`."""
        common = older if older and older.covers_other_sides else None
        sides = (older.sides if older else {}) | {side: self.digest}
        update = {
            "sides": sides,
            "covers_other_sides": bool(common),
            "digest": (common or self).digest,
        }
        version = self.model_copy(update=update)
        short = hashlib.sha256(version.key[1].encode()).hexdigest()[:8]
        return version.model_copy(update={"id": f"{self.name}@{short}"})


class Catalogue(Record):
    """The content of catalogue.json."""

    format: Literal[1] = 1
    entries: list[Entry] = []
    """Oldest first. A product's current version is its last that is not withdrawn."""
    selection: str | None = None
    """A product's name."""
    adopted: str | None = None
    """The digest of the configuration's bundle, when it was last looked at."""

    def versions(self, product: str | None) -> list[Entry]:
        name = (product or "").casefold()
        return [entry for entry in self.entries if entry.name.casefold() == name]

    def current(self, product: str | None) -> Entry | None:
        return next(iter(self._standing(product)), None)

    def products(self) -> list[Entry]:
        current = {entry.key[0]: entry for entry in self.entries if not entry.withdrawn}
        return [current[name] for name in sorted(current)]

    def find(self, wanted: str) -> Entry:
        """A product's current version by its name, or any version by its id."""
        by_id = (entry for entry in reversed(self.entries) if entry.id == wanted)
        if entry := self.current(wanted.strip()) or next(by_id, None):
            return entry
        names = ", ".join(entry.name for entry in self.products()) or "none"
        raise FlawboxError(f"no model named {wanted!r} is installed; installed: {names}")

    def previous(self) -> Entry | None:
        """The selected product's version before; if it has none, the product it displaced."""
        standing = self._standing(self.selection)
        if len(standing) == 1:
            return self.current(standing[0].displaced)
        return standing[1] if standing else None

    def with_current(self, entry: Entry, select: bool = True) -> "Catalogue":
        entries = [other for other in self.entries if other.key != entry.key]
        older = [other for other in entries if other.key[0] == entry.key[0]]
        # Withdrawn versions go first, so that failed attempts never push out the last good one.
        surplus = sorted(older, key=lambda other: not other.withdrawn)[: 1 - KEPT_VERSIONS]
        kept = [other for other in entries if other not in surplus]
        return self.model_copy(
            update={
                "entries": [*kept, entry.model_copy(update={"withdrawn": False})],
                "selection": entry.name if select else self.selection,
            }
        )

    def rolled_back_to(self, entry: Entry) -> "Catalogue":
        undone = self.current(self.selection)
        if undone is None or undone.key[0] != entry.key[0]:
            return self.with_current(entry)
        return self.withdrawing(undone).with_current(entry)

    def withdrawing(self, undone: Entry) -> "Catalogue":
        withdrawn = undone.model_copy(update={"withdrawn": True})
        entries = [withdrawn if other.key == undone.key else other for other in self.entries]
        return self.model_copy(update={"entries": entries})

    def without(self, product: str) -> "Catalogue":
        versions = self.versions(self.find(product).name)
        if self.current(self.selection) in versions:
            raise FlawboxError(f"{product} is selected; select another model before removing it")
        return self.model_copy(update={"entries": [e for e in self.entries if e not in versions]})

    def _standing(self, product: str | None) -> list[Entry]:
        """Newest first."""
        return [entry for entry in reversed(self.versions(product)) if not entry.withdrawn]
