"""A ready inspector for a bundle, on the fastest variant that passes the self-test here."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from edge.backends import Backend
from edge.backends.choice import BackendSetting, blank_feed, expects_tensorrt, open_backend
from edge.backends.proof import backbone_fault, reference_tiles, worst_error
from edge.backends.ranking import RememberedTimings, ranked, seconds_per_tile, user_cache
from edge.base.errors import FlawboxError
from edge.bundle.archive import Bundle
from edge.bundle.manifest import Variant
from edge.inspector.inspector import Inspector
from edge.tasks.judging import Adjustments

MakeInspector = Callable[[Bundle, Adjustments | None, Variant, Backend], Inspector]


@dataclass(frozen=True)
class Trial:
    """How one variant did in the proof on this machine."""

    variant: Variant
    worst_error: float | None = None  # as a share of the reference outputs' range
    seconds: float | None = None  # per tile of the largest size
    fault: str | None = None


@dataclass(frozen=True)
class Model:
    """A loaded bundle, with the trials that chose its variant."""

    inspector: Inspector
    trials: list[Trial]
    fallback: str | None  # why it runs on the CPU where TensorRT was expected

    def close(self) -> None:
        self.inspector.close()


def load_model(
    bundle: Bundle,
    adjustments: Adjustments | None = None,
    *,
    backend: BackendSetting = "auto",
    variant: str | None = None,
    cache: Path | None = None,
    make: MakeInspector = Inspector,
) -> Model:
    """Can take minutes where TensorRT has an engine to build. A named variant has no fallback."""
    contest = _Contest(bundle, cache or user_cache())
    variants, fallback = bundle.manifest.variants, None
    if variant:
        variants = [_named(bundle, variant)]
    on_gpu = [v for v in variants if v.runtime == "tensorrt"]
    on_cpu = [v for v in variants if v.runtime == "onnxruntime"]

    winner = None
    if on_gpu if variant else expects_tensorrt(backend, bundle.manifest):
        winner = contest.fastest(on_gpu)
        if not winner:
            cause = contest.faults() or "no TensorRT graph; use flawbox export --target jetson"
            fallback = f"{bundle.manifest.name} runs on the CPU, not on TensorRT: {cause}"
    winner = winner or contest.fastest(on_cpu)
    if not winner:
        raise FlawboxError(
            f"{bundle.origin}: fails the self-test on this machine: {contest.faults()}"
        )
    with ExitStack() as unless_made:
        unless_made.callback(winner[1].close)
        model = Model(make(bundle, adjustments, *winner), contest.trials, fallback)
        unless_made.pop_all()
    return model


def _named(bundle: Bundle, name: str) -> Variant:
    by_name = {variant.name: variant for variant in bundle.manifest.variants}
    if name.lower() not in by_name:
        raise FlawboxError(f"{bundle.origin}: has no variant {name!r}, only {', '.join(by_name)}")
    return by_name[name.lower()]


class _Contest:
    """Proves and times a bundle's variants."""

    def __init__(self, bundle: Bundle, cache: Path) -> None:
        self._bundle, self._cache = bundle, cache
        self._tiles = reference_tiles(bundle)
        self.trials: list[Trial] = []

    def fastest(self, variants: Sequence[Variant]) -> tuple[Variant, Backend] | None:
        """Variants are timed once per machine, but the one that runs is proven at every load."""
        if len(variants) < 2:
            return self._first_proven(variants, {})
        memory = RememberedTimings(self._bundle, variants[0].runtime, self._cache)
        if timings := memory.read():
            return self._first_proven(ranked(variants, timings), timings)
        if winner := self._race(variants, timings):
            memory.write(timings)
        return winner

    def faults(self) -> str:
        return "; ".join(f"{t.variant.name}: {t.fault}" for t in self.trials if t.fault)

    def _first_proven(
        self, variants: Sequence[Variant], timings: dict[str, float]
    ) -> tuple[Variant, Backend] | None:
        for variant in variants:
            if backend := self._try(variant, timings):
                return variant, backend
        return None

    def _race(
        self, variants: Sequence[Variant], timings: dict[str, float]
    ) -> tuple[Variant, Backend] | None:
        if any(variant.backbone for variant in variants):
            return self._race_without_backbones(variants, timings)
        tried = {v.name: self._try(v, timings, timed=True) for v in variants}
        passed = [(v, backend) for v in ranked(variants, timings) if (backend := tried[v.name])]
        for _, slower in passed[1:]:
            slower.close()
        return passed[0] if passed else None

    def _race_without_backbones(
        self, variants: Sequence[Variant], timings: dict[str, float]
    ) -> tuple[Variant, Backend] | None:
        """Only networks are timed, and a loser's backbone would take hundreds of megabytes."""
        for variant in variants:
            bare = variant.model_copy(update={"backbone": None})
            if backend := self._try(bare, timings, timed=True):
                backend.close()
        passed = [variant for variant in ranked(variants, timings) if variant.name in timings]
        winner = self._first_proven(passed, timings)
        self.trials = list({trial.variant.name: trial for trial in self.trials}.values())
        return winner

    def _try(
        self, variant: Variant, timings: dict[str, float], timed: bool = False
    ) -> Backend | None:
        manifest, backend, error = self._bundle.manifest, None, None
        try:
            backend = open_backend(self._bundle, variant, self._cache)
            error = worst_error(backend, self._tiles, variant)
            if error > variant.tolerance:
                raise FlawboxError(
                    f"its worst reference pixel is off by {error:.2%} of the output's range, "
                    f"and {variant.tolerance:.2%} is allowed"
                )
            if cause := backbone_fault(self._bundle, variant, backend):
                raise FlawboxError(cause)
            if timed:
                largest = blank_feed(manifest, manifest.tiling.size)
                timings[variant.name] = seconds_per_tile(backend, largest)
        except FlawboxError as fault:
            if backend:
                backend.close()
            cause = str(fault).removeprefix(f"{self._bundle.origin}: ")
            self.trials.append(Trial(variant, error, fault=cause))
            return None
        self.trials.append(Trial(variant, error, timings.get(variant.name)))
        return backend
