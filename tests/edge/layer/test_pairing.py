import random
import time
from pathlib import Path, PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from edge.base.errors import FlawboxError
from edge.base.messages import TriggerCommand
from edge.base.reasons import reason_of
from edge.base.result import Result
from edge.tasks.assembling import Piece, SourceMap
from edge.tasks.layer.assembler import LayerAssembler
from edge.tasks.layer.file_names import NamePattern, Place
from edge.tasks.pairing import PairingSettings

PAIR = ["fusion", "spread"]
CAMERAS = ["top/fusion", "Side/fusion"]
EOS = "SI0201437020260723044428_00012_000_480_After"
NAMED = r"(?P<build>\w+)-L(?P<layer>\d+)-(?:(?P<fusion>melt)|(?P<spread>coat))"


class Bench:
    """An assembler on a clock of our own, with a store that outlasts `restart`."""

    def __init__(self, inputs=PAIR, sources=None, **settings):
        self.now, self.state, self.results, self.parts, self.unanswered = 0, {}, [], [], {}
        sources = sources or SourceMap(folders={"": ""})
        self._make = lambda: LayerAssembler(inputs, PairingSettings(**settings), sources, self)
        self.recall, self.remember, self.assembler = self.state.get, self.state.__setitem__, None
        self.restart()

    def restart(self):
        self.assembler, files, self.unanswered = self._make(), self.unanswered, {}
        for below, piece in files.items():
            self.add_file(below, piece.source, piece.written_at)

    def latest_print(self, build):
        newest = max((result.print_number for result in self.results), default=1)
        return [result for result in self.results if result.print_number == newest]

    def add_file(self, below, version="", written_at=None):
        at = self.now if written_at is None else written_at
        piece = Piece(source=version, path=Path(below), seen_at=self.now, written_at=at)
        if used := self.assembler.add_file(piece, piece.path):
            self.unanswered.pop(below, None)
            self.unanswered[below] = piece
        return used

    def add(self, *layers, roles=PAIR, version=""):
        for layer in layers:
            for role in roles:
                self.add_file(f"b/{role}/{layer}.png", version)

    def after(self, seconds=0):
        """Each due layer's number, negative for a problem."""
        self.now += seconds
        self.due = self.assembler.due(self.now)
        for part in self.due:
            self._commit(part)
        return [-due.layer if due.problem else due.layer for due in self.due]

    def prints(self):
        return [(result.print_number, result.layer) for result in self.results]

    def _commit(self, part):
        pieces = list(part.images.values())
        self.parts.append(part)
        self.unanswered = {k: piece for k, piece in self.unanswered.items() if piece not in pieces}
        moved = {"print_number": part.print_number}
        self.results = [
            r.model_copy(update=moved) if r.id in part.adopts else r for r in self.results
        ]
        self.results.append(
            Result(
                id=max(pieces, key=lambda piece: piece.seen_at).id if pieces else "gap",
                verdict="error" if part.problem else "pass",
                reason_code=part.problem and reason_of(part.problem),
                part_id=part.name,
                layer=part.layer,
                **moved,
            )
        )


def versions(part):
    return {piece.source for piece in part.images.values()}


@pytest.mark.parametrize(
    ("pattern", "inputs", "path", "place"),
    [
        ("folders", PAIR, "job 7/Spread/layer_0010.PNG", Place("job 7", 10, "spread")),
        ("folders", PAIR, "job/labels/10.png", None),
        ("folders", ["fusion"], "job/spread/10.png", None),
        ("folders", ["fusion"], "job/10.png", Place("job", 10, "fusion")),
        ("folders", ["fusion"], f"job/{EOS}Recoating.jpg", None),
        ("folders", ["fusion"], f"job/fusion/{EOS}Recoating.jpg", None),
        ("folders", PAIR, f"{EOS}Recoating.jpg", Place(EOS[:24], 12, "spread")),
        ("folders", PAIR, "spread test/fusion/spread_3.png", Place("spread test", 3, "fusion")),
        ("folders", CAMERAS, "job/side/fusion/3.png", Place("job", 3, "Side/fusion")),
        ("eos", PAIR, f"{EOS}Recoating.jpg", Place(EOS[:24], 12, "spread")),
        ("eos", PAIR, f"day/{EOS}Exposure.JPG", Place(EOS[:24], 12, "fusion")),
        (NAMED, PAIR, "gear-L9-coat.tif", Place("gear", 9, "spread")),
        (r"Image_(?P<layer>\d+)", ["fusion"], "a/Layer0.35Image_7.png", Place("a", 7, "fusion")),
    ],
)
def test_a_path_gives_its_place(pattern, inputs, path, place):
    assert NamePattern(pattern, inputs).place(PurePath(path)) == place


@pytest.mark.parametrize(
    ("pattern", "inputs", "path"),
    [
        ("folders", PAIR, "job/10.png"),
        ("folders", CAMERAS, "job/rear/fusion/1.png"),
        ("eos", PAIR, "photo.jpg"),
    ],
)
def test_a_stray_path_is_refused_by_name(pattern, inputs, path):
    with pytest.raises(FlawboxError, match=path):
        NamePattern(pattern, inputs).place(PurePath(path))


@pytest.mark.parametrize("pattern", ["(", "arcam", r"(?P<layer>\d+)(?P<fussion>a)"])
def test_a_useless_pattern_is_refused(pattern):
    with pytest.raises(ValidationError):
        PairingSettings(pattern=pattern)


@given(st.permutations([(layer, role) for layer in range(1, 13) for role in PAIR]))
def test_any_order_of_arrival_gives_layer_order(arrivals):
    bench, order = Bench(), []
    for layer, role in arrivals:
        bench.add(layer, roles=[role])
        order += bench.after(0.05)
    assert order == list(range(1, 13))


def test_a_missing_partner_is_an_error_after_the_deadline_and_a_late_one_is_still_inspected():
    bench = Bench(deadline_s=60)
    bench.add(1, roles=["fusion"])
    assert bench.after(59) == []
    assert bench.after(1) == [-1]
    assert "no spread image of layer 1" in str(bench.due[0].problem)
    bench.add(1, roles=["spread"])
    assert bench.after() == [1]
    assert list(bench.due[0].images) == PAIR


def test_a_gap_holds_later_layers_only_for_a_while():
    bench = Bench(gap_s=30)
    bench.add(1, 5)
    bench.add(2, roles=["spread"])
    assert bench.after(29) == [1]
    assert bench.after(1) == [-2, -3, -4, 5]
    bench.add(3, 6)
    assert bench.after() == [3, 6]


def test_a_huge_gap_is_one_error():
    bench = Bench()
    bench.add(1, 900_000)
    assert bench.after(30) == [1, -2, 900_000]
    assert "2 to 899999" in str(bench.due[1].problem)


def test_a_box_may_join_a_build_halfway_and_layers_may_count_in_steps():
    bench = Bench(layer_step=30)
    bench.add(12030, 12000)
    assert bench.after(2) == [12000, 12030]


def test_a_restart_hides_no_gap():
    bench = Bench()
    bench.add(8)
    bench.after(2)
    bench.restart()
    bench.add(10)
    assert bench.after(30) == [-9, 10]


def test_a_spread_file_may_have_the_next_layers_number():
    bench = Bench(spread_offset=1)
    assert not bench.add_file("b/spread/1.png")
    bench.add_file("b/fusion/1.png")
    bench.add_file("b/spread/2.png")
    assert bench.after() == [1]


@pytest.mark.parametrize("name", ["snapshot_20270102", "snapshot_500", "latest"])
def test_a_stray_file_hides_no_later_gap(name):
    bench = Bench(["fusion"])
    bench.add(1, 2, roles=["fusion"])
    bench.after()
    bench.restart()
    with pytest.raises(FlawboxError, match=name):
        bench.add(name, roles=["fusion"])
    bench.add(4, roles=["fusion"])
    assert bench.after(30) == [-3, 4]


@pytest.mark.parametrize("mark", [" ({})", " - Copy ({})", " - Kopie ({})", " copy {}", "({})"])
def test_copies_of_an_image_begin_no_print(mark):
    bench = Bench()
    bench.add(1, 2, 3, 4)
    bench.after()
    bench.restart()
    for copy in (1, 2):
        with pytest.raises(FlawboxError, match="a copy"):
            bench.add("4" + mark.format(copy), roles=["spread"])
    bench.add(5)
    assert bench.after() == [5] and bench.prints()[-1] == (1, 5)


def test_a_build_may_number_its_layers_in_brackets():
    bench = Bench()
    bench.add("layer (1)", "layer (2)")
    assert bench.after() == [1, 2]


def test_a_rewritten_image_waits_for_a_new_partner_however_long_that_takes():
    bench = Bench()
    bench.add(1)
    bench.after()
    bench.add(1, roles=["fusion"], version="new")
    assert bench.after(599) == []
    bench.add(1, roles=["spread"], version="new")
    assert (bench.after(), versions(bench.due[0])) == ([1], {"new"})


def test_an_image_replaced_while_it_waits_is_answered_too():
    bench = Bench()
    bench.add(1, roles=["fusion"])
    bench.add(1, version="new")
    assert bench.after() == [-1, 1]


def test_a_rewritten_first_layer_alone_is_no_new_print():
    bench = Bench()
    bench.add(*range(1, 24))
    bench.after()
    for layer in (1, 24, 2, 25):
        bench.add(layer, version="new")
        assert bench.after(40) == [layer]
    assert {number for number, _ in bench.prints()} == {1}


def test_a_new_print_is_checked_for_gaps():
    bench = Bench()
    bench.add(*range(1, 24))
    bench.after()
    bench.add(1, 3, version="new")
    assert bench.after(30) == [1, -2, 3]
    assert bench.prints()[23:] == [(2, 1), (2, 2), (2, 3)]


@pytest.mark.parametrize("command_first", [True, False])
def test_a_command_confirms_a_new_print(command_first):
    bench = Bench()
    bench.add(1, 2, 3, 4, 5, 6)
    bench.after()
    if command_first:
        bench.assembler.new_build(None)
        bench.restart()
    bench.add(1, version="new")
    bench.after()
    if not command_first:
        bench.assembler.new_build(None)
    bench.add(5, version="new")
    assert bench.after(30) == [-2, -3, -4, 5]
    assert bench.prints()[6] == (2, 1)


@pytest.mark.parametrize("seen", [(4, 5, 6, 7), (1, 4, 6, 7)])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_print_whose_start_was_lost_does_not_complete_the_last_one(seen, restarts):
    bench = Bench()
    bench.add(*range(1, 9))
    bench.after()
    for layer in seen:
        bench.add(layer, version="new")
        bench.after(30)
        if restarts:
            bench.restart()
    assert bench.prints()[8:] == [(2, layer) for layer in seen]


def test_a_layer_of_the_next_print_fills_no_gap_of_the_last():
    bench = Bench()
    bench.add(1, 2, 3, 4, 6, 7, 8)
    bench.after(30)
    for layer in (5, 6, 7, 8):
        bench.add(layer, version="new")
        bench.after(1)
    assert bench.prints()[8:] == [(2, 5), (2, 6), (2, 7), (2, 8)]


@pytest.mark.parametrize("written_at", [-100, 5])
def test_a_prints_own_late_layers_are_not_moved_to_the_next(written_at):
    bench = Bench(["fusion"])
    bench.now = 1000
    bench.add(4, 5, 6, 7, roles=["fusion"])
    bench.after(5)
    bench.add_file("b/fusion/3.png", written_at=1000 + written_at)
    bench.after(1200)
    for layer in (4, 5, 6):
        bench.add(layer, roles=["fusion"], version="new")
        bench.after(30)
    assert bench.prints()[4:] == [(1, 3), (2, 4), (2, 5), (2, 6)]


@pytest.mark.parametrize(("written_after_s", "number"), [(-5, 1), (5, 2)])
def test_after_a_command_a_higher_layer_is_the_old_prints_only_if_it_was_on_its_way(
    written_after_s, number
):
    bench = Bench(["fusion"])
    bench.add(1, 2, 3, 4, roles=["fusion"])
    bench.after()
    bench.assembler.new_build(None)
    bench.restart()
    bench.add_file("b/fusion/5.png", written_at=time.time() + written_after_s)
    bench.after(30)
    assert bench.prints()[-1] == (number, 5)


@pytest.mark.parametrize("announced", [False, True])
def test_scattered_corrections_stay_with_their_print(announced):
    bench = Bench()
    bench.add(*range(1, 21))
    bench.after()
    for layer in (5, 10, 19, 20):
        bench.add(layer, version="corrected")
        bench.after()
    if announced:
        bench.assembler.new_build(None)
    for layer in (1, 2):
        bench.add(layer, version="new")
        bench.after()
    assert bench.prints()[20:] == [(1, 5), (1, 10), (1, 19), (1, 20), (2, 1), (2, 2)]


def test_another_job_ends_the_wait_for_the_last_ones_images():
    bench = Bench()
    bench.add(1)
    bench.add(2, roles=["fusion"])
    assert bench.after() == [1]
    bench.assembler.new_build("next")
    assert bench.after() == [-2]
    bench.add(2, roles=["spread"])  # it was on its way
    assert bench.after() == [2]


def test_triggers_count_from_one_after_a_new_build():
    bench = Bench(["fusion"], SourceMap(cameras={"": True}))

    def pulse(**named):
        plan = bench.assembler.plan(TriggerCommand(**named))
        bench.assembler.add_frames(plan, {"fusion": Piece(seen_at=bench.now)})
        bench.after()
        return bench.due[0].build, bench.due[0].print_number, bench.due[0].layer

    assert [pulse(build="b"), pulse()] == [("b", 1, 1), ("b", 1, 2)]
    bench.assembler.new_build(None)
    assert [pulse(), pulse()] == [("b", 2, 1), ("b", 2, 2)]


@pytest.mark.parametrize("seed", range(200))
def test_prints_never_mix_whatever_the_order_delays_and_restarts(seed):
    """Each print but the last is aborted, perhaps between a layer's two images."""
    rng, bench, expected = random.Random(seed), Bench(), set()
    for number in (1, 2, 3):
        last = rng.randint(2, 8)
        for layer in range(1, last + 2):
            roles = rng.sample(PAIR, 2)
            for role in roles if layer <= last else roles[: rng.randint(0, number < 3)]:
                bench.add(layer, roles=[role], version=str(number))
                if rng.random() < 0.15:
                    bench.restart()
                bench.after(rng.choice([0.1, 1, 40]))
        expected |= {(number, layer) for layer in range(1, last + 1)}
        bench.after(rng.choice([1, 100, 5000]))
    inspected = [part for part in bench.parts if not part.problem]
    assert all(len(versions(part)) == 1 for part in inspected)
    passed = [(r.print_number, r.layer) for r in bench.results if r.verdict == "pass"]
    assert sorted(passed) == sorted(expected)
