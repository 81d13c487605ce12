"""From a changed control to the finished picture, in headless Chromium. The target is 200 ms."""

import shutil
import statistics
import subprocess
import sys

from playwright.sync_api import sync_playwright

from benchmarks.timing import heading, row

REPEATS = 5
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]

# A control, and two values that give different runs. A slider moves by the arrow keys.
CHANGES = [
    ("rate", "ArrowRight", "ArrowLeft"),
    ("momentum", "ArrowRight", "ArrowLeft"),
    ("theta", "ArrowLeft", "ArrowRight"),
    ("seed", "ArrowUp", "ArrowDown"),
    ("units1", "ArrowUp", "ArrowDown"),
    ("standardise", "Space", "Space"),
    ("layers", "2", "1"),
    ("activation", "logistic", "tanh"),
    ("average", "summed", "averaged"),
    ("held_out", "20%", "0%"),
    ("batch_size", "2", "all rows"),
    ("solver", "Adam", "Gradient descent"),
    ("solver", "L-BFGS", "Gradient descent"),
]

# The clock runs from the user's event until every plot has been painted and the frame shown.
# The verdict is the last thing that the server sends.
STOPWATCH = """() => {
    const verdict = Bokeh.documents[0].get_model_by_name("verdict"), before = verdict.text;
    const frame = () => new Promise(requestAnimationFrame);
    // Bokeh's own promise, `ready`, is now and then never settled.
    const unpainted = (view) => view._invalidate_all || view._invalidated_painters?.size;
    let began;
    for (const kind of ["keydown", "change", "input"])
        addEventListener(kind, () => began ??= performance.now(), {capture: true, once: true});
    window.took = (async () => {
        for (let n = 0; verdict.text == before || verdict.text.includes("Training…"); n++) {
            if (n > 2000) throw Error("no new result came");
            await frame();
        }
        while (Bokeh.index.roots.some(unpainted)) await frame();
        await frame();
        return performance.now() - began;
    })();
}"""


def milliseconds(page, name, value):
    control = page.locator(f".{name} :is(select, input, [role=slider])")
    control.focus()
    page.wait_for_timeout(100)
    page.evaluate(STOPWATCH)
    if value.startswith(("Arrow", "Space")):
        page.keyboard.press(value)
    else:
        control.select_option(value)
    return page.evaluate("window.took")


def main(wanted):
    command = [sys.executable, "-m", "backpass", "play", "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(word for word in server.stdout.readline().split() if "://" in word)
            with sync_playwright() as playwright:
                path = shutil.which("chromium")
                browser = playwright.chromium.launch(executable_path=path, args=OFFLINE)
                measure(browser.new_page(viewport={"width": 1366, "height": 768}), url, wanted)
        finally:
            server.terminate()


def measure(page, url, wanted):
    heading("Data", "Change", "Epochs", "Median, ms", "Slowest, ms")
    for data in ("XOR", "Wine"):
        page.goto(url)
        page.get_by_text("Converged after").wait_for()
        if data != "XOR":
            milliseconds(page, "data", data)
        for name, there, back in CHANGES:
            if data == "XOR" and name == "standardise":
                continue  # its inputs are standard already
            if data == "XOR" and name == "average":
                there, back = back, there
            if wanted(f"{data} {name}"):
                times = []
                for _ in range(REPEATS):
                    times.append(milliseconds(page, name, there))
                    epochs = page.locator("#epoch b").inner_text()
                    milliseconds(page, name, back)
                row(data, f"{name}: {there}", epochs, statistics.median(times), max(times))
