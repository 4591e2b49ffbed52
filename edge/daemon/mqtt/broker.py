"""The embedded broker, on loopback only, for a box with no [mqtt] section."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from amqtt.broker import Broker
from amqtt.errors import BrokerError

from edge.errors import FlawboxError


@contextmanager
def embedded_broker(port: int) -> Iterator[None]:
    for library in ("amqtt", "transitions", "asyncio"):  # they log each client that goes away
        logging.getLogger(library).setLevel(logging.CRITICAL)
    settings = {
        "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start() -> Broker:
        broker = Broker(settings)
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    try:
        broker = asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield
        with suppress(Exception):  # a subscriber that stays must not hold up the exit
            asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(timeout=1)
    except BrokerError as error:
        raise FlawboxError(
            f"the embedded broker cannot listen on 127.0.0.1:{port}; if a broker runs there, "
            "name it in [mqtt], or else set box.broker_port"
        ) from error
    finally:
        loop.call_soon_threadsafe(loop.stop)
