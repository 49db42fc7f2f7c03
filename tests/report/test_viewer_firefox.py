"""The report in Debian's Firefox, which Playwright cannot drive, so this speaks WebDriver BiDi to it."""

import io
import json
import shutil
import subprocess
from base64 import b64decode

import numpy as np
import PIL.Image
import pytest
from websockets.sync.client import connect

# Firefox would otherwise call its maker's servers.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
READY = """new Promise(function wait(done) {
    if (document.querySelector("#viewer[aria-busy=false]")) done(); else setTimeout(wait, 20, done);
})"""
READING = "[...document.querySelectorAll('[data-scan] output, #showing')].map((each) => each.textContent).join('; ')"


class Tab:
    def __init__(self, socket):
        self.socket, self.events = socket, []
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]
        self.send("session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"], contexts=[self.context])

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self.socket.recv(120)))["type"] == "event":
            self.events.append(message["params"])
        assert message["type"] == "success", message
        return message["result"]

    def evaluate(self, expression):
        answer = self.send(
            "script.evaluate", expression=expression, target={"context": self.context}, awaitPromise=True
        )
        return answer["result"].get("value")

    def press(self, keys):
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.send(
            "input.performActions", context=self.context, actions=[{"type": "key", "id": "keys", "actions": actions}]
        )

    def drag(self, selector, start, end, kind="mouse"):
        """From one offset from an element's middle to another."""
        box = json.loads(self.evaluate(f"JSON.stringify(document.querySelector('{selector}').getBoundingClientRect())"))
        first, last = (
            {
                "type": "pointerMove",
                "x": round(box["x"] + box["width"] / 2 + x),
                "y": round(box["y"] + box["height"] / 2 + y),
            }
            for x, y in (start, end)
        )
        actions = [first, {"type": "pointerDown", "button": 0}, last, {"type": "pointerUp", "button": 0}]
        pointer = {"type": "pointer", "id": kind, "parameters": {"pointerType": kind}, "actions": actions}
        self.send("input.performActions", context=self.context, actions=[pointer])

    def texts(self, selector):
        found = f"[...document.querySelectorAll('{selector}')].map((each) => each.value || each.textContent)"
        return json.loads(self.evaluate(f"JSON.stringify({found})"))


@pytest.fixture
def firefox(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("needs Firefox on PATH")
    (tmp_path / "user.js").write_text(
        "".join(f"user_pref({json.dumps(each)[1:-1]});\n" for each in PREFERENCES.items())
    )
    arguments = program, "--headless", "--profile", tmp_path, "--remote-debugging-port", "0"
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line.split()[-1] for line in process.stderr if "BiDi listening" in line)
            with connect(f"{address}/session", proxy=None, max_size=None) as socket:
                yield Tab(socket)
        finally:
            process.terminate()


def test_every_mode_draws_and_reads_and_every_gesture_works_in_firefox(firefox, usual_report):
    firefox.send("browsingContext.navigate", context=firefox.context, url=usual_report.as_uri(), wait="complete")
    firefox.evaluate(READY)
    assert firefox.evaluate(READING) == "50 HU; 41.37 SUV; Fused by blend"
    firefox.press("2456o+03\ue015")  # the last is the down arrow
    assert firefox.evaluate(READING) == "40 HU; 1.25 SUV; PET"
    shot = b64decode(firefox.send("browsingContext.captureScreenshot", context=firefox.context)["data"])
    shown = np.asarray(PIL.Image.open(io.BytesIO(shot)).convert("RGB")).astype(int)
    assert (np.abs(shown - (103, 9, 87)).max(axis=2) < 8).mean() > 0.1  # the colour of SUV 1.25

    axial = "[data-view=axial] canvas"
    firefox.press("\ue013f\ue007m")  # the up arrow, and later Enter
    assert firefox.texts("#grown tbody [data-number]")[:2] == ["0.144", "41.4"]
    firefox.drag(axial, (0, 0), (40, 0))
    (length,) = (float(text.split()[0]) for text in firefox.texts("#rulers li button:first-child"))
    firefox.press("\ue017u")  # Delete
    assert firefox.texts("#rulers li") == []
    firefox.drag(axial, (0, 0), (40, 0))
    firefox.drag(axial, (0, 0), (0, 40), "touch")
    firefox.press("]")
    right, front, _, _, _, turn = map(float, firefox.texts("#nudge input"))
    assert (right, front, turn) == pytest.approx((-length, -length, 1), abs=1)
    firefox.press("x")
    firefox.drag(axial, (-30, 30), (-30, 30))
    assert firefox.evaluate(READING).split("; ")[1] == "1.25 SUV"
    heard = [event.get("text") or event["request"]["url"] for event in firefox.events]
    assert set(heard) <= {usual_report.as_uri(), "data:,"}
