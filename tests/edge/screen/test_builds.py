from datetime import datetime, timezone
from types import SimpleNamespace

import pytest

from edge.base.result import Result
from edge.outputs.screen.builds import Builds
from edge.store.outbox import Outbox


@pytest.mark.parametrize(
    ("written", "followed"),
    [((30, 60, 90), "tuesday"), ((1001, 1002, 1003), "tuesday"), ((1030, 1060, 1090), "monday")],
)
def test_latest_follows_an_earlier_build_only_if_it_is_being_printed(tmp_path, written, followed):
    outbox = Outbox(tmp_path)
    outbox.open()
    late = [("monday", layer, at) for layer, at in enumerate(written, 2)]
    for build, layer, seconds in [("monday", 1, 0), ("tuesday", 1, 1000), *late]:
        at = datetime.fromtimestamp(seconds, timezone.utc)
        outbox.commit(Result(verdict="pass", build=build, layer=layer, written_at=at))
    builds = Builds(SimpleNamespace(history=outbox.history), None)
    assert builds.printing(outbox.history.find()) == followed
    outbox.database.close()
