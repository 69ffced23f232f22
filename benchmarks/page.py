"""`python -m benchmarks.page FOLDER`: a study stretched to 300 slices, in Chromium, against one deployed worker."""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks.server import NAME, Worker, worker
from benchmarks.studies import originals_in, stretched

SLICES, READINGS, FRAMES = 300, 3, 240
READ = """async () => {
  const until = (selector) => new Promise((done) => {
    const look = () => document.querySelector(selector) && done(performance.now() - began);
    const attributeFilter = ["data-painted", "data-planes"];
    new MutationObserver(look).observe(document.body, { subtree: true, attributeFilter });
  });
  performance.clearResourceTimings();
  const began = performance.now();
  document.querySelector("#upload [type=submit]").click();
  const times = await Promise.all([until("[data-painted]"), until("[data-planes=here]")]);
  const request = () => performance.getEntriesByType("resource").find(({ name }) => name.endsWith("/live"));
  while (!request()) await new Promise((done) => setTimeout(done, 50));
  return [...times, request().transferSize];
}"""
JSON_ALONE = """async () => {
  const began = performance.now();
  const body = new FormData(document.getElementById("upload"));
  await (await fetch("/api/v1/readings", { method: "POST", body })).text();
  return performance.now() - began;
}"""
MOVE = """async ([plane, windowing, frames]) => {
  const canvas = document.querySelector("canvas");
  const press = (key) => canvas.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  const level = document.querySelector("[data-window=level]");
  for (const key of [plane, "Home", "PageDown", "PageDown", "PageDown"]) press(key);
  const began = await new Promise(requestAnimationFrame);
  let now;
  for (let frame = 0; frame < frames; frame++) {
    if (windowing) Object.assign(level, { value: 2 * frame - 600 }).dispatchEvent(new Event("input"));
    else press("ArrowDown");
    now = await new Promise(requestAnimationFrame);
  }
  return (1000 * frames) / (now - began);
}"""


def report(page: Page, server: Worker) -> None:
    def when_idle(script: str) -> Any:
        server.settle()
        return page.evaluate(script)

    when_idle(JSON_ALONE)
    alone, runs = zip(*((when_idle(JSON_ALONE), when_idle(READ)) for _ in range(READINGS)), strict=True)
    when_idle("0")
    verdict, whole, size = map(statistics.median, zip(*runs, strict=True))
    print(f"The verdict and its first slice: {verdict / statistics.median(alone):.2f} times the API's JSON alone")
    print(f"Every slice: {whole / verdict:.2f} times the verdict. From the server: {size / 1e6:.1f} MB")
    moves = {"Axial": ("a", False), "Coronal": ("c", False), "Sagittal": ("s", False), "Windowing": ("a", True)}
    for name, move in moves.items():
        before = _browser_seconds()
        rate = page.evaluate(MOVE, [*move, FRAMES])
        cost = 1000 * (_browser_seconds() - before) / FRAMES
        print(f"{name}: {rate:.0f} frames a second, at {cost:.0f} ms of processor time each")


def _browser_seconds() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(True) if "chrom" in child.name())


def main(study: Path) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        worker() as server,
        sync_playwright() as playwright,
    ):
        for name, content in stretched(originals_in(study), SLICES).items():
            Path(folder, name).write_bytes(content)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(server.url)
        page.get_by_label("Name").fill(NAME)
        page.get_by_label("Password").fill(server.password)
        page.get_by_role("button", name="Log in").click()
        page.get_by_label("whole folder").set_input_files(folder)
        report(page, server)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
