"""`python -m benchmarks.page FOLDER`: a study stretched to 300 slices, in Chromium."""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.server import NAME, worker
from benchmarks.studies import originals_in, stretched

SHOWN = """() => new Promise((done) => {
  const observer = new MutationObserver(() => requestAnimationFrame(() => {
    const [request] = performance.getEntriesByType("resource").filter(({ name }) => name.endsWith("/live"));
    done([performance.now() - request.responseEnd, request.duration]);
  }));
  observer.observe(document.body, { subtree: true, attributeFilter: ["data-painted"] });
  document.querySelector("#upload [type=submit]").click();
})"""
SCROLLED = """async () => {
  const canvas = document.querySelector("canvas");
  const frame = () => new Promise(requestAnimationFrame);
  canvas.dispatchEvent(new KeyboardEvent("keydown", { key: "Home", bubbles: true }));
  await new Promise((done) => setTimeout(done, 200));
  const frames = [];
  for (let step = 0; step < 299; step++) {
    canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: 120, cancelable: true }));
    frames.push([await frame(), Number(canvas.dataset.painted)]);
  }
  return frames;
}"""


def main(study: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, worker() as server, sync_playwright() as playwright:
        for name, content in stretched(originals_in(study), 300).items():
            Path(folder, name).write_bytes(content)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(server.url)
        page.get_by_label("Name").fill(NAME)
        page.get_by_label("Password").fill(server.password)
        page.get_by_role("button", name="Log in").click()
        page.get_by_label("whole folder").set_input_files(folder)
        shown, request = page.evaluate(SHOWN)
        times, painted = np.array(page.evaluate(SCROLLED)).T
    print(f"Verdict and first slice: {shown:.0f} ms after the server's last byte, {shown / request:.0%} of the request")
    rate = 1000 * (len(times) - 1) / (times[-1] - times[0])
    print(f"Scrolling: {rate:.1f} frames a second, and {len(set(painted))} of {len(painted)} slices drawn")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
