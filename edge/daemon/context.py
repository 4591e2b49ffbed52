"""What all parts of a running box share."""

import logging
import threading
from collections.abc import Callable
from typing import Literal

from edge.daemon.config import Config
from edge.daemon.health.alarms import AlarmBoard
from edge.daemon.health.threads import Threads
from edge.daemon.store.outbox import Outbox

log = logging.getLogger(__name__)

Event = Literal["triggered", "result", "stored_images", "status"]


class Context:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.outbox = Outbox(config.box.state_dir)
        self.alarms = AlarmBoard(self.outbox, lambda: self.emit("status"))
        self.threads = Threads(config.box.stall_s)
        self.stopping = threading.Event()
        self.listeners: list[Callable[[Event], None]] = []

    def emit(self, event: Event) -> None:
        for listener in self.listeners:
            try:
                listener(event)
            except Exception:  # a listener's fault must not cost a result
                log.exception("a listener failed on %s", event)
