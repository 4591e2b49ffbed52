"""Sorts a printer's images into builds, prints and layers."""

import time
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from edge.base.errors import FlawboxError
from edge.base.folders import printable
from edge.base.messages import TriggerCommand
from edge.base.reasons import Reason
from edge.tasks.assembling import Memory, Piece, ShotList, SourceMap, WholePart, input_name
from edge.tasks.layer.counting import LayerCounter
from edge.tasks.layer.file_names import MOST_LAYERS, NamePattern
from edge.tasks.layer.gathering import OpenBuild
from edge.tasks.layer.prints import Print
from edge.tasks.pairing import PairingSettings

LAYER_STEP = "layer_step"  # noted in the store, for reports that are made without box.toml
_ANNOUNCED, _LATEST = "prints_announced_at", "latest_build"
_REMEMBERED_BUILDS = 64


def name_pattern(settings: PairingSettings, inputs: Sequence[str]) -> NamePattern:
    return NamePattern(settings.pattern, inputs, settings.spread_offset * settings.layer_step)


def check_number(layer: int, settings: PairingSettings, piece: Piece) -> None:
    if layer > MOST_LAYERS * settings.layer_step:
        raise FlawboxError(f"{printable(piece.path)}: {layer} is too high to be a layer's number")


class LayerAssembler:
    """The `Assembler` for powder beds."""

    def __init__(
        self, inputs: Sequence[str], settings: PairingSettings, sources: SourceMap, memory: Memory
    ) -> None:
        self._inputs, self._settings, self._sources = list(inputs), settings, sources
        self._memory, self._counter = memory, LayerCounter(memory)
        self._names = name_pattern(settings, inputs)
        self._phases = list(dict.fromkeys(name.rpartition("/")[2] for name in inputs))
        self._cameras = {name.rpartition("/")[0] for name in inputs}
        self._builds: dict[str, OpenBuild] = {}  # the most recently used last
        memory.remember(LAYER_STEP, settings.layer_step)

    def add_file(self, piece: Piece, below: PurePath) -> bool:
        place = self._names.place(PurePath(printable(str(below))), self._camera_of(piece.source))
        if not place:
            return False
        if place.layer is None:
            raise FlawboxError(f"{printable(str(below))}: the name holds no layer number")
        check_number(place.layer, self._settings, piece)
        build, piece.label = self._open(place.build), place.label
        build.check_name(place.layer, place.input, piece)
        self._add(build, place.layer, place.input, piece)
        return True

    def plan(self, command: TriggerCommand) -> ShotList:
        phases = [command.phase] if command.phase else self._phases
        # Only a simulated camera can show both phases at one moment.
        if phases[0] not in self._phases or (
            len(phases) > 1 and any(self._sources.cameras.values())
        ):
            raise Reason.WRONG_PHASE.because(f"the trigger must name {' or '.join(self._phases)}")
        wanted = {
            input_name(self._camera_of(source), phase): (source, phase)
            for source in self._sources.cameras
            for phase in phases
        }
        build, layer = self._counter.count(command)
        shots = {name: shot for name, shot in wanted.items() if name in self._inputs}
        return ShotList(shots, build, self._open(build).current.number, layer)

    def add_frames(self, plan: ShotList, pieces: Mapping[str, Piece]) -> None:
        assert plan.build is not None and plan.layer is not None
        for role, piece in pieces.items():
            self._add(self._open(plan.build), plan.layer, role, piece)

    def due(self, now: float) -> list[WholePart]:
        layers = [layer for build in self._builds.values() for layer in build.due(now)]
        if len(self._builds) > _REMEMBERED_BUILDS:
            for build in [b for b in self._builds.values() if b.is_idle][:-_REMEMBERED_BUILDS]:
                del self._builds[build.name]
        return layers

    def worth_an_early_look(self) -> list[WholePart]:
        return [layer for build in self._builds.values() for layer in build.lone_spreads()]

    def new_build(self, name: str | None) -> None:
        if self._sources.cameras:
            name = self._counter.restart(name)
        elif name is None and (name := self._memory.recall(_LATEST)) is None:
            return
        build = self._open(name)
        for earlier in self._builds.values():
            if earlier is not build:
                earlier.stop_waiting()
        build.current.keep_corrections()
        if build.current.provisional:
            build.begin_print()
            return
        build.close()
        if build.current.last is not None:
            announced = [*self._memory.recall(_ANNOUNCED, {}).items(), (name, time.time())]
            self._memory.remember(_ANNOUNCED, dict(announced[-_REMEMBERED_BUILDS:]))

    def _add(self, build: OpenBuild, layer: int, role: str, piece: Piece) -> None:
        announced = dict(self._memory.recall(_ANNOUNCED, {}))
        at = announced.pop(build.name, None)
        if begins := at is not None and build.is_of_announced_print(layer, piece, at):
            self._memory.remember(_ANNOUNCED, announced)
        self._memory.remember(_LATEST, build.name)
        build.add(layer, role, piece, begins)

    def _open(self, name: str) -> OpenBuild:
        build = self._builds.get(name)
        if not build:
            results = self._memory.latest_print(name)
            past = Print.replayed(results, self._settings.layer_step)
            build = OpenBuild(name, self._inputs, self._settings, past)
            build.learn_names(result.part_id for result in results if result.verdict != "error")
        self._builds.pop(name, None)
        self._builds[name] = build
        return build

    def _camera_of(self, source: str) -> str:
        return source if source in self._cameras else ""
