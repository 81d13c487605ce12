"""Just enough WebDriver BiDi to use a page in Debian's Firefox, which Playwright cannot drive."""

import asyncio
import json
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from tornado.websocket import websocket_connect

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
# Like querySelector, but it also looks inside Bokeh's shadow roots.
HELPERS = """
const all = (root) => [...root.querySelectorAll("*"), root].flatMap((each) =>
    each === root ? (root.shadowRoot ? all(root.shadowRoot) : [])
        : [each, ...(each.shadowRoot ? all(each.shadowRoot) : [])]);
const find = (outer, inner, text) => all(all(document).find((each) => each.matches(outer)))
    .find((each) => each.matches(inner) && (!text || each.textContent === text));
const text = (name) => find("#" + name, ".bk-clearfix")?.textContent ?? "";
"""


def polls():
    """For waiting on a condition. Only a failing test comes to the end."""
    for _ in range(6000):
        yield
        time.sleep(0.02)
    pytest.fail("it never happened")


class Firefox:
    def __init__(self, address, run):
        async def connect():
            return await websocket_connect(f"{address}/session")

        self._run, self._socket, self.errors = run, run(connect()), []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        async def exchange():
            await self._socket.write_message(
                json.dumps({"id": 1, "method": method, "params": params})
            )
            while (reply := json.loads(await self._socket.read_message()))["type"] == "event":
                if reply["params"]["level"] == "error":
                    self.errors.append(reply["params"]["text"])
            assert reply["type"] == "success", reply
            return reply["result"]

        return self._run(asyncio.wait_for(exchange(), 120))

    def open(self, url):
        size = {"width": 1366, "height": 768}
        self.send("browsingContext.setViewport", context=self.context, viewport=size)
        self.send("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def evaluate(self, code):
        """A plain value, or a reference to an element."""
        reply = self.send(
            "script.evaluate",
            expression=f"{{{HELPERS} {code}}}",
            target={"context": self.context},
            awaitPromise=True,
        )
        assert reply["type"] == "success", reply
        found = reply["result"]
        return {"sharedId": found["sharedId"]} if "sharedId" in found else found.get("value")

    def wait(self, code):
        return next(value for _ in polls() if (value := self.evaluate(code)))

    def click(self, element, x=0):
        box = f"const box = {element}.getBoundingClientRect();"
        left, top = (
            round(self.evaluate(f"{box} box.{side} + box.{size} / 2"))
            for side, size in (("x", "width"), ("y", "height"))
        )
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._act("pointer", {"type": "pointerMove", "x": left + x, "y": top}, *presses)

    def press(self, element, key):
        self.evaluate(f"{element}.focus()")
        code = {"Enter": "\ue007", "ArrowRight": "\ue014", "ArrowDown": "\ue015"}[key]
        self._act("key", *({"type": kind, "value": code} for kind in ("keyDown", "keyUp")))

    def choose_file(self, element, path):
        element = self.evaluate(element)
        self.send("input.setFiles", context=self.context, element=element, files=[str(path)])

    def _act(self, kind, *actions):
        sources = [{"type": kind, "id": kind, "actions": actions}]
        self.send("input.performActions", context=self.context, actions=sources)


@contextmanager
def launched(folder):
    """A headless Firefox that keeps its profile and its downloads in the folder."""
    (profile := folder / "profile").mkdir()
    preferences = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(folder),
        "browser.download.alwaysOpenPanel": False,
        "network.dns.disabled": True,  # it has only 127.0.0.1 to visit
    }
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in preferences.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [FIREFOX, "--headless", "--no-remote", "--profile", profile]
    log, loop = folder / "log", asyncio.new_event_loop()
    with (
        log.open("w") as said,
        subprocess.Popen([*command, "--remote-debugging-port=0"], stdout=said, stderr=said) as app,
        ThreadPoolExecutor(1) as thread,  # Playwright may have a loop running on this one
    ):
        try:
            for _ in polls():
                assert app.poll() is None, log.read_text()
                if found := re.search(r"BiDi listening on (ws://\S+)\n", log.read_text()):
                    break
            yield Firefox(found[1], lambda do: thread.submit(loop.run_until_complete, do).result())
        finally:
            app.terminate()
            loop.close()
