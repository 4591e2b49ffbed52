"""The models installed on a box. A change is proven first, then made by replacing one file."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from pydantic import ValidationError

from edge.base.allocator import release_freed_memory
from edge.base.errors import FlawboxError
from edge.base.files import write_atomically
from edge.bundle.archive import (
    SHARED_ENDING,
    Bundle,
    load_bundle,
    read_manifest,
    save_bundle,
    shared_files,
)
from edge.bundle.manifest import Manifest
from edge.inspector.loading import Model, Trial, load_model
from edge.store.catalogue import Catalogue, Entry

MAX_NAME_LENGTH = 128
UNKNOWN = "unknown"  # after damage: the configured bundle must not displace what was just installed


class DamagedCatalogueError(FlawboxError):
    """catalogue.json cannot be understood."""


class Proof(NamedTuple):
    """What loading a bundle showed, kept without the model and its memory."""

    trials: list[Trial]
    fallback: str | None


class Library:
    """Safe to use from several threads and processes. `load(bundle, cache=...)` is the proof."""

    def __init__(self, state_dir: Path, load: Callable[..., Model] = load_model) -> None:
        self._folder, self._load = state_dir / "models", load
        self._index = self._folder / "catalogue.json"
        self.last_proof: Proof | None = None

    def catalogue(self) -> Catalogue:
        try:
            return Catalogue.model_validate_json(self._index.read_bytes())
        except FileNotFoundError:
            return Catalogue()
        except OSError as error:
            raise FlawboxError(f"{self._index}: {error.strerror}") from error
        except ValidationError as error:
            if any(problem["loc"] == ("format",) for problem in error.errors()):
                raise FlawboxError(f"{self._index}: written by a newer Flawbox") from error
            raise DamagedCatalogueError(
                f"{self._index}: damaged; flawbox model install starts a new one"
            ) from error

    def stamp(self) -> object:
        """Changes with the catalogue, and costs far less than reading it."""
        with suppress(OSError):
            status = self._index.stat()
            return status.st_ino, status.st_ctime_ns, status.st_size
        return None

    def changed_at(self) -> float:
        """When the catalogue was last written, as time.time() would give it."""
        with suppress(OSError):
            return min(self._index.stat().st_ctime, time.time())
        return time.time()

    def selected(self) -> Entry | None:
        catalogue = self.catalogue()
        return catalogue.current(catalogue.selection)

    def products(self) -> list[Entry]:
        return self.catalogue().products()

    def previous(self) -> Entry | None:
        return self.catalogue().previous()

    def bundle(self, entry: Entry) -> Bundle:
        bundle = load_bundle(self._path(entry.digest))
        if bundle.digest != entry.digest:
            raise FlawboxError(f"{bundle.origin}: altered: it is not {entry.id} as installed")
        return bundle

    def manifest(self, entry: Entry) -> Manifest:
        return read_manifest(self._path(entry.digest))

    def open(self, entry: Entry) -> Model:
        return self.load(self.bundle(entry))

    def load(self, bundle: Bundle) -> Model:
        """Any bundle, as this box would run it."""
        try:
            return self._load(bundle, cache=self._folder / "cache")
        finally:
            self._hand_over()
            release_freed_memory()

    def adopt(self, reference: str | Path | None) -> None:
        """Installs the configuration's bundle if it is new, so that the most recent change wins."""
        if reference is None:
            return
        bundle, catalogue = load_bundle(reference), self.catalogue()
        if catalogue.adopted == UNKNOWN:
            with self._editing():
                self._commit(self.catalogue().model_copy(update={"adopted": bundle.digest}))
        elif bundle.digest != catalogue.adopted:
            self._install(bundle, bundle.manifest.name, select=True, adopting=True)
        elif any(entry.digest == bundle.digest for entry in catalogue.entries):
            self._mend(bundle)

    def install(
        self, bundle: Bundle, name: str | None = None, select: bool = True, side: str | None = None
    ) -> Entry:
        """With `side`, the product's other sides keep the models that they have."""
        name = (bundle.manifest.name if name is None else name).strip()
        if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            raise FlawboxError(
                f"{bundle.origin}: a name needs 1 to {MAX_NAME_LENGTH} printable characters"
            )
        return self._install(bundle, name, select, adopting=False, side=side)

    def revise(self, entry: Entry, bundles: Mapping[str, Bundle]) -> Entry:
        """One new version after `entry`. `bundles` replace its own, by the digests of those."""
        proofs = {old: self._prove(bundle) for old, bundle in bundles.items()}
        update: dict[str, Any] = {"installed_at": datetime.now(timezone.utc)}
        if common := bundles.get(entry.digest):
            update |= {"id": common.id, "digest": common.digest} | proofs[entry.digest]
        revised = entry.model_copy(update=update)
        for side, old in entry.sides.items():
            digest = bundles[old].digest if old in bundles else old
            revised = revised.model_copy(update={"digest": digest}).as_side_of(revised, side)
        with self._editing():
            catalogue = self.catalogue()
            self._require(catalogue.current(entry.name) == entry)
            for bundle in bundles.values():
                save_bundle(bundle, self._path(bundle.digest), sharing=True)
            self._commit(catalogue.with_current(revised, select=False))
        return revised

    def select(self, name: str) -> Entry:
        """By product name, or by the id of any kept version."""
        entry = self._proven_again(self.catalogue().find(name))
        with self._editing():
            catalogue = self.catalogue()
            self._require(catalogue.find(name).key == entry.key)
            self._commit(catalogue.with_current(entry))
        return entry

    def choose(self, product: str) -> None:
        """Selects without a proof, for a box that proves the model as it loads it."""
        with self._editing():
            catalogue = self.catalogue()
            self._write(catalogue.model_copy(update={"selection": catalogue.find(product).name}))

    def rollback(self) -> Entry:
        seen = self.catalogue()
        if not (previous := seen.previous()):
            raise FlawboxError(f"{self._folder}: there is no earlier model to roll back to")
        entry = self._proven_again(previous)
        with self._editing():
            self._require(self.catalogue() == seen)
            self._commit(seen.rolled_back_to(entry))
        return entry

    def withdraw(self, entry: Entry) -> None:
        """Rolls back a product that is not selected. With no earlier version, it is gone."""
        with self._editing():
            catalogue = self.catalogue()
            self._require(catalogue.current(catalogue.selection) != entry)
            self._commit(catalogue.withdrawing(entry))

    def remove(self, name: str) -> None:
        with self._editing():
            self._commit(self.catalogue().without(name))

    def _install(
        self, bundle: Bundle, name: str, select: bool, adopting: bool, side: str | None = None
    ) -> Entry:
        entry = Entry(
            name=name,
            id=bundle.id,
            task=bundle.manifest.task,
            digest=bundle.digest,
            installed_at=datetime.now(timezone.utc),
            **self._prove(bundle),
        )
        with self._editing():
            catalogue = self._catalogue_or_new()
            if adopting:
                if catalogue.adopted == bundle.digest:  # by another process, during the proof
                    return entry
                catalogue = catalogue.model_copy(update={"adopted": bundle.digest})
            running, older = catalogue.current(catalogue.selection), catalogue.current(name)
            if older and older == running and not select:
                raise FlawboxError(
                    f"{name} is selected, so a new version would run at once; give it another name"
                )
            displaced = older.displaced if older else running and select and running.name
            name = older.name if older else name  # the box files its adjustments under it
            entry = entry.model_copy(update={"name": name, "displaced": displaced or None})
            entry = entry.as_side_of(older, side) if side else entry
            save_bundle(bundle, self._path(bundle.digest), sharing=True)
            self._commit(catalogue.with_current(entry, select))
        return entry

    def _mend(self, bundle: Bundle) -> None:
        """Stores the bundle again if the stored copy is damaged."""
        try:
            load_bundle(self._path(bundle.digest))
        except FlawboxError:
            with self._editing():
                save_bundle(bundle, self._path(bundle.digest), sharing=True)
                self._hand_over()

    def _proven_again(self, entry: Entry) -> Entry:
        return entry.model_copy(update=self._prove(self.bundle(entry)))

    def _prove(self, bundle: Bundle) -> dict[str, Any]:
        with closing(self.load(bundle)) as model:
            self.last_proof, variant = Proof(model.trials, model.fallback), model.inspector.variant
        return {"variant": variant.name, "backend": variant.runtime, "precision": variant.precision}

    def _require(self, unchanged: bool) -> None:
        if not unchanged:
            raise FlawboxError(f"{self._folder}: the models changed meanwhile; look and try again")

    def _catalogue_or_new(self) -> Catalogue:
        try:
            return self.catalogue()
        except DamagedCatalogueError:
            aside = self._folder / f"damaged-{time.time_ns()}"
            aside.mkdir()
            for path in [*self._folder.glob("*.flawbox"), *self._backbones(), self._index]:
                path.rename(aside / path.name)
            return Catalogue(adopted=UNKNOWN)

    @contextmanager
    def _editing(self) -> Iterator[None]:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            # Open to all, since it may be made under sudo and the folder keeps others out.
            with FileLock(self._folder / "catalogue.lock", mode=0o666):
                yield
        except OSError as error:
            raise FlawboxError(f"{self._folder}: {error.strerror}") from error

    def _write(self, catalogue: Catalogue) -> None:
        write_atomically(self._index, catalogue.model_dump_json(indent=1).encode())
        self._settle()

    def _commit(self, catalogue: Catalogue) -> None:
        """Also deletes the files that no entry needs, for which it opens every bundle."""
        self._settle()  # the bundle's name must be on disk before the catalogue that cites it
        self._write(catalogue)
        kept = {self._path(d) for e in catalogue.entries for d in (e.digest, *e.sides.values())}
        for path in {*self._folder.glob("*.flawbox"), *self._folder.glob(".*.part")} - kept:
            path.unlink()
        with suppress(FlawboxError):  # a damaged bundle cannot say which it needs, so all stay
            needed = {file for p in kept for file in shared_files(read_manifest(p), p).values()}
            for path in self._backbones() - needed:
                path.unlink()

    def _backbones(self) -> set[Path]:
        return set(self._folder.glob(f"*{SHARED_ENDING}"))

    def _settle(self) -> None:
        self._hand_over()
        if os.name == "posix":  # Windows cannot open a folder
            descriptor = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _hand_over(self) -> None:
        """What an installer writes under sudo must belong to the box's own user."""
        if os.name == "posix" and os.geteuid() == 0 and self._folder.is_dir():
            owner = self._folder.parent.stat()
            ids = owner.st_uid, owner.st_gid
            for _, _, files, folder in os.fwalk(self._folder):
                os.chown(folder, *ids)
                for name in files:
                    with suppress(FileNotFoundError):
                        now = os.stat(name, dir_fd=folder, follow_symlinks=False)
                        # A needless change would have the backbones checked again.
                        if (now.st_uid, now.st_gid) != ids:
                            os.chown(name, *ids, dir_fd=folder, follow_symlinks=False)

    def _path(self, digest: str) -> Path:
        return self._folder / f"{digest[:16]}.flawbox"
