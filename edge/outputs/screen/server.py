"""The web server that the box runs for its screen."""

import socket
from pathlib import Path
from threading import Thread

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from edge.base.errors import FlawboxError
from edge.box.box import Box
from edge.config.screen import ScreenSettings, is_loopback
from edge.config.secrets import read_secret
from edge.outputs.screen.builds import Builds
from edge.outputs.screen.describing import Describer
from edge.outputs.screen.guard import guarded
from edge.outputs.screen.installing import Installing
from edge.outputs.screen.journal import JOURNAL_FILE, Journal
from edge.outputs.screen.learning import Learning
from edge.outputs.screen.listener import SharedPortServer
from edge.outputs.screen.model_log import ModelLog
from edge.outputs.screen.operating import Operating
from edge.outputs.screen.pictures import Pictures
from edge.outputs.screen.pin import PinLock
from edge.outputs.screen.routing import route
from edge.outputs.screen.state import LiveState
from edge.outputs.screen.teaching import Teaching
from edge.outputs.screen.versions import Versions

PAGE = Path(__file__).with_name("page")


class ScreenServer:
    """Serves the page and its requests on a thread of its own."""

    def __init__(self, box: Box, settings: ScreenSettings) -> None:
        password = read_secret(settings.password_file, "screen-password")
        if password is None and not is_loopback(settings.host):
            raise FlawboxError(
                f"[screen]: listening on {settings.host!r} needs a password in password_file"
            )
        state_dir = box.config.box.state_dir
        tls = None
        if settings.uses_https:
            from edge.outputs.screen.certificate import tls_context  # 8 MB, so only when needed

            tls = tls_context(settings, state_dir)
        self._settings = settings
        self._thread: Thread | None = None
        journal = Journal(state_dir / JOURNAL_FILE)
        self._teaching = Teaching(box, journal)
        self._models = ModelLog(box, journal, self._teaching)
        app = Starlette(routes=_routes(box, journal, self._teaching, self._models))
        config = uvicorn.Config(
            guarded(app, password, settings.proxies, settings.uses_https),
            interface="asgi3",
            log_config=None,
            log_level="error",
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        self._server = SharedPortServer(config, tls) if tls else uvicorn.Server(config)

    def start(self) -> None:
        host, port = self._settings.host, self._settings.port
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (while")[0]
            raise FlawboxError(f"[screen]: cannot listen on {host}:{port}: {cause}") from error
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
        host = self._settings.local_host
        scheme, name = (
            "http" if is_loopback(host) else "https",
            f"[{host}]" if ":" in host else host,
        )
        self.url = f"{scheme}://{name}:{listener.getsockname()[1]}/"
        self._models.start()
        self._thread = Thread(
            target=self._server.run, args=[[listener]], name="screen", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._server.should_exit = True
        if self._thread:
            self._thread.join()
        self._models.close()
        self._teaching.close()


def _routes(box: Box, journal: Journal, teaching: Teaching, models: ModelLog) -> list[BaseRoute]:
    pictures, builds = Pictures(box), Builds(box, journal)
    describe = Describer(teaching, pictures)
    state = LiveState(box, teaching, describe, builds)
    operating = Operating(box, journal, models, describe, state)
    learning = Learning(box, journal, teaching, describe)
    installing, versions = (
        Installing(box, journal, describe),
        Versions(box, journal, models, describe),
    )
    pin = PinLock(box.config.box.state_dir)
    return [
        Route("/", lambda _: FileResponse(PAGE / "index.html")),
        Mount("/page", StaticFiles(directory=PAGE)),
        Route("/metrics", lambda _: Response(box.metrics(), media_type=CONTENT_TYPE_LATEST)),
        Route("/api/state", state.poll),
        route("POST trigger", operating.trigger),
        route("POST product", operating.select),
        route("POST acknowledge", operating.acknowledge),
        route("GET results", operating.search),
        route("GET alarms", operating.alarms),
        route("GET results.csv", operating.export),
        route("GET results/{result_id}", operating.result),
        route("GET results/{result_id}/picture", pictures.preview),
        route("GET results/{result_id}/detail", pictures.detail),
        route("POST results/{result_id}/label", learning.label),
        route("GET builds", builds.overview),
        route("POST builds", builds.begin),
        route("GET layers", builds.layers),
        route("GET teaching/kinds", learning.kinds),
        route("GET teaching", learning.taught),
        route("GET teaching/download", learning.download),
        route("POST teaching/collect", learning.collect),
        route("GET pin", pin.is_set),
        route("POST unlock", pin.unlock),
        route("POST lock", pin.lock),
        route("POST teaching/discard", learning.discard, pin),
        route("POST teaching/move", learning.move_new, pin),
        route("GET setup/live", installing.live, pin),
        route("GET setup/regions", installing.regions, pin),
        route("GET setup/sensitivity", installing.sensitivity, pin),
        route("GET setup/model", versions.overview, pin),
        route("POST setup/adjust", installing.adjust, pin),
        route("POST refinement", versions.propose, pin),
        route("POST refinement/accept", versions.accept, pin),
        route("POST setup/rollback", versions.rollback, pin),
    ]
