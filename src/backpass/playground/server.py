"""The web server, on loopback only: Bokeh's routes, an upload and the downloads."""

import asyncio
import errno
import logging
import secrets
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from bokeh.document import Document
from bokeh.events import ConnectionLost, DocumentReady
from bokeh.models import CustomJS
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from bokeh.util.token import get_session_id
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerRequest
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets
from tornado.web import ErrorHandler, HTTPError, RequestHandler

from backpass.common.errors import InputError
from backpass.lab.experiment import Experiment
from backpass.lab.settings import SOLVERS, Settings
from backpass.playground import datasets, downloads, pictures
from backpass.playground.page import Page
from backpass.playground.recording import Recording
from backpass.playground.uploads import Reading, Upload

ADDRESS, USUAL_PORT = "127.0.0.1", 5006
MOST_BYTES = 100_000_000  # of an upload
ASSETS = Path(__file__).parent / "assets"
_TYPES = {
    "model.json": "application/json",
    "figures.zip": "application/zip",
    "run.py": "text/plain; charset=utf-8",
}


def listen(port: int | None) -> list[socket.socket]:
    """Open the port. If none is given, open the usual one or, if that is taken, any free one."""
    try:
        return bind_sockets(USUAL_PORT if port is None else port, ADDRESS)
    except OSError as error:
        if port is None:
            return bind_sockets(0, ADDRESS)
        why = "is in use" if error.errno == errno.EADDRINUSE else f"is closed ({error.strerror})"
        raise OSError(f"port {port} {why}; name another, or leave --port out") from None


def warm_up() -> None:
    """Load or compile every solver, so that no change of a control has to wait for that."""
    xor = datasets.built_in()["XOR"]
    for solver in SOLVERS:
        experiment = Experiment(xor, Settings(solver=solver, epochs=2))
        experiment.predict(Recording(experiment).run.network, xor.X)


async def serve(
    sockets: list[socket.socket], reading: Reading | None, ready: Callable[[str], None]
) -> None:
    """Serve until cancelled. `ready` is told the page's address."""
    port = sockets[0].getsockname()[1]
    # Closing a tab while it draws is no cause for a warning.
    logging.getLogger("bokeh.server.views.ws").addFilter(
        lambda record: "connection was closed" not in record.getMessage()
    )
    playground = _Playground(port, reading)
    http = HTTPServer(playground, max_buffer_size=MOST_BYTES + 2**20)
    http.add_sockets(sockets)
    server = BaseServer(IOLoop.current(), playground, http)
    server.start()
    try:
        ready(f"http://{ADDRESS}:{port}/")
        await asyncio.Event().wait()
    finally:
        for page in playground.pages.values():
            page.close()
        server.stop()


class _Playground(BokehTornado):  # type: ignore[misc]
    def __init__(self, port: int, reading: Reading | None) -> None:
        self.pages: dict[str, Page] = {}  # by the session's id, which only its own tab knows
        self._reading = reading
        self._hosts = [f"{host}:{port}" for host in (ADDRESS, "localhost")]
        if port == 80:  # browsers leave the default port out
            self._hosts += [ADDRESS, "localhost"]
        super().__init__(
            self._open,
            extra_websocket_origins=self._hosts,
            extra_patterns=[("/table", _Upload), (f"/({'|'.join(_TYPES)})", _Download)],
            secret_key=secrets.token_bytes(32),
            sign_sessions=True,
            include_headers=[],
            include_cookies=[],
            ico_path="none",
        )

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> Any:
        """Refuse requests from other sites. Every request passes here, the websocket's too."""
        host, origin = request.headers.get("Host", "").lower(), request.headers.get("Origin")
        # A frame, image or script on another site sends no Origin, but it sends these headers.
        site, use = (request.headers.get(f"Sec-Fetch-{name}") for name in ("Site", "Dest"))
        embedded = site in ("cross-site", "same-site") and use != "document"
        if host not in self._hosts or origin not in (None, f"http://{host}") or embedded:
            return self.get_handler_delegate(request, ErrorHandler, {"status_code": 403})
        if request.path == "/ws" and not self._knows_tab(request):  # Bokeh would log a traceback
            return self.get_handler_delegate(request, ErrorHandler, {"status_code": 404})
        return super().find_handler(request, **options)

    def _knows_tab(self, request: HTTPServerRequest) -> bool:
        token = request.headers.get("Sec-WebSocket-Protocol", "").rpartition(",")[2].strip()
        try:
            return get_session_id(token) in self.pages
        except ValueError, KeyError, TypeError:
            return False

    def log_request(self, handler: RequestHandler) -> None:
        pass

    def new_connection(self, protocol: Any, socket: Any, *context: Any) -> Any:
        if socket.ws_connection:  # the tab may have gone already
            socket.set_nodelay(True)  # or the last of a picture's messages would wait 40 ms
        connection = super().new_connection(protocol, socket, *context)
        changes: list[Any] = []

        # Bokeh sends each change alone, and the browser would paint a half-made picture.
        async def send_all() -> None:
            if changes:
                message = protocol.create("PATCH-DOC", changes[:])
                changes.clear()
                await socket.send_message(message)

        def collect(change: Any) -> Awaitable[None]:
            changes.append(change)
            return send_all()  # which Bokeh awaits once the callback has made all its changes

        connection.send_patch_document = collect
        return connection

    def _open(self, document: Document) -> None:
        context: Any = document.session_context
        tab, seen = context.id, False

        def closed() -> bool:
            nonlocal seen
            watched = bool(context.session and context.session.connection_count)
            seen = seen or watched
            return seen and not watched

        document.title = "backpass playground"
        document.template = (ASSETS / "page.html").read_text("utf-8")
        document.template_variables.update(
            tab=tab,
            most_bytes=MOST_BYTES,
            css=(ASSETS / "page.css").read_text("utf-8"),
            js=(ASSETS / "page.js").read_text("utf-8"),
        )
        # A server that has restarted knows nothing of the tab, so page.js asks for a reload.
        document.config.update(reconnect_session=False, notify_connection_status=False)
        for event in (DocumentReady, ConnectionLost):
            relay = CustomJS(code=f"dispatchEvent(new Event('{event.event_name}'))")
            document.js_on_event(event, relay)
        self.pages[tab] = Page(document, self._reading, closed)
        document.on_session_destroyed(lambda context: self.pages.pop(tab).close())


class _TabRequest(RequestHandler):
    application: _Playground

    def prepare(self) -> None:
        if not (page := self.application.pages.get(self.get_query_argument("tab", ""))):
            raise HTTPError(404, reason="This page has expired; reload it")
        self.page = page


class _Upload(_TabRequest):
    def post(self) -> None:
        """The name is only a label, and a hint at the format. No file is opened by it."""
        name, content = self.get_query_argument("name", "the table"), self.request.body
        if len(content) > MOST_BYTES:
            error = InputError(
                f"{name} is over the limit of {MOST_BYTES / 1e6:g} MB for an upload; "
                "give it on the command line, as backpass play TABLE"
            )
            self.page.soon(self.page.show_error, error)
        else:
            self.page.soon(self.page.read, Upload(name, content))


class _Download(_TabRequest):
    async def get(self, name: str) -> None:
        while not (shown := await asyncio.wrap_future(self.page.current_view())):
            await asyncio.sleep(0.02)
        recording, epoch, pinned = shown
        if not recording or name not in _TYPES:
            raise HTTPError(409, reason="There is no run to download")
        makers: dict[str, Callable[[Recording, int], bytes]] = {
            "model.json": downloads.model,
            "figures.zip": partial(pictures.figures_zip, pinned=pinned),
            "run.py": downloads.script,
        }
        self.set_header("Content-Type", _TYPES[name])
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Cache-Control", "no-store")
        self.write(await asyncio.to_thread(makers[name], recording, epoch))
