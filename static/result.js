// One result's card: ties the viewer, the chart, the key slices and the buttons together.
// Every verdict comes from the server; choosing an operating point only shows another of them.
// In the deployed app the history is told of that choice, and nothing is exported until the audit trail has it.
import { followDelivery } from "./delivery.js";
import { key } from "./gestures.js";
import { Planes } from "./planes.js";
import { ask, post, postAndBlock, save } from "./posting.js";
import { attempt, say } from "./problems.js";
import { Report } from "./report.js";
import { Viewer } from "./viewer.js";

let onScreen = null;
addEventListener("beforeprint", () => onScreen?.beforePrint());

export class Result {
  constructor(card, batch) {
    const { entry } = card.dataset;
    Object.assign(this, { card, batch, entry, id: entry?.split("/").pop(), series: "", told: Promise.resolve() });
    this.row = document.importNode(card.querySelector("template.row").content.firstElementChild, true);
    this.planes = new Planes();
  }

  /** Parsed when it is first wanted, since an upload may hold hundreds of studies. */
  get reading() {
    return (this.parsed ??= JSON.parse(this.card.querySelector("script").textContent));
  }

  /** Has the planes fetched and decoded, until `planes.sleep()`. */
  wake() {
    this.planes.wake();
    if (!this.planes.asked) this.batch.fetchPlanes(this);
    this.planes.asked = true;
  }

  get wasRead() {
    return !this.card.querySelector("[data-reason]");
  }

  get headline() {
    return this.card.querySelector("[data-point]:not([hidden]) h2, [data-reason]").textContent;
  }

  /** Tells the history, if there is one. In turn, so that it ends as the screen does. */
  tell(what, fields) {
    const { entry } = this;
    const told = this.told.then(() => entry && post(`${entry}/${what}`, fields));
    this.told = told.catch(() => {});
    return told;
  }

  /** A print that the audit trail has not taken shows only why. */
  beforePrint() {
    const { card, printing } = this;
    this.printing = false;
    card.classList.remove("unaudited");
    if (printing || !this.entry || !card.isConnected) return;
    try {
      postAndBlock(`${this.entry}/exported/print`, { report: this.report?.text ?? "" });
    } catch (error) {
      card.classList.add("unaudited");
      say(card.querySelector(".identity"), error.message);
    }
  }

  /** Brings the verdict on screen, or on a phone the table that stands `above` it. */
  focus(above) {
    this.card.focus({ preventScroll: true });
    const top = above ?? this.card;
    const { top: place } = top.getBoundingClientRect();
    if (place < 0 || place > innerHeight / 2 || matchMedia("(max-width: 991px)").matches) top.scrollIntoView({ behavior: "instant" });
  }

  show(visible) {
    this.card.hidden = !visible;
    this.row.setAttribute("aria-current", visible);
    if (visible) onScreen = this;
    if (!this.wasRead || visible === Boolean(this.visible)) return;
    this.visible = visible;
    if (!visible) return this.planes.sleep();
    this.wake();
    if (this.viewer) return;
    this.kept = this.reading.operating_point.name;
    this.points = [this.reading.operating_point, ...this.reading.operating_points];
    this.report = new Report(this.card.querySelector(".report"));
    this.wireSlices();
    this.wireControls();
    followDelivery(this.card);
  }

  wireSlices() {
    const { card, reading } = this;
    const chart = card.querySelector(".chart svg");
    const slider = card.querySelector(".chart input");
    const keys = card.querySelectorAll(".strip button");
    const viewer = (this.viewer = new Viewer(card.querySelector(".viewer"), reading, this.planes));
    viewer.addEventListener("move", () => {
      const { index } = viewer.cursor;
      for (const button of keys) button.setAttribute("aria-current", Number(button.dataset.index) === index);
      if (!chart) return;
      chart.querySelector(".cursor").setAttribute("transform", `translate(${index})`);
      slider.value = index;
      slider.setAttribute("aria-valuetext", viewer.caption);
    });
    viewer.move();
    // On the whole card, so that keys work as soon as a result shows.
    card.addEventListener("keydown", (event) => key(viewer, event));
    for (const button of keys) button.addEventListener("click", () => viewer.toSlice(Number(button.dataset.index)));
    if (!chart) return;
    slider.addEventListener("input", () => viewer.toSlice(Number(slider.value), {}, Math.sign(slider.value - viewer.cursor.index)));
    const go = ({ clientX }) => {
      const { left, width } = chart.getBoundingClientRect();
      viewer.toSlice(Math.floor(((clientX - left) / width) * reading.slices.length));
    };
    const point = (event) => {
      // A finger that lands on the chart may be scrolling the page, so only its tap counts.
      if (!event.buttons || event.pointerType === "touch") return;
      chart.setPointerCapture(event.pointerId);
      go(event);
    };
    chart.addEventListener("click", go);
    chart.addEventListener("pointerdown", point);
    chart.addEventListener("pointermove", point);
  }

  wireControls() {
    const { card, batch } = this;
    if (!batch.sent) for (const part of card.querySelectorAll(".resend")) part.remove();
    for (const radio of card.querySelectorAll("[type=radio]")) {
      radio.addEventListener("change", () => this.choose(radio));
      // After a click, the arrow keys go on scrolling the slices. From the keyboard they move between the points.
      radio.closest("label").addEventListener("pointerup", () => setTimeout(() => card.focus({ preventScroll: true })));
    }
    const actions = {
      print: () => this.print(),
      copy: (button) => this.copy(button),
      json: () => this.downloadJson(),
      series: () => this.readSeries(card.querySelector(".resend select")),
      dicom: async () => save(await batch.download(this, "dicom"), this.named("dicom-results.zip")),
      labels: async () => save(await batch.download(this, "labels"), this.named("labels.nii.gz")),
      kept: async (link) => save(await (await this.told.then(() => ask(link.href))).blob(), this.named("dicom-results.zip")),
    };
    for (const button of card.querySelectorAll("[data-action]")) {
      button.addEventListener("click", (event) => {
        event.preventDefault();
        attempt(button, button.parentElement, () => actions[button.dataset.action](button));
      });
    }
  }

  /** A download's name says whose study it is, and which series. */
  named(ending) {
    const { patient, series, source } = this.reading;
    const parts = [patient?.id || patient?.name || source, patient?.study_date, "number" in series && `series-${series.number}`];
    return `${parts.filter(Boolean).join("_").replace(/[^\p{L}\p{N}_.-]+/gu, "-").slice(-100)}_${ending}`;
  }

  async readSeries(select) {
    try {
      await this.batch.readSeries(this, select.value);
    } finally {
      select.selectedIndex = 0;
    }
  }

  async choose(radio) {
    const anchor = radio.closest("table");
    this.showPoint(radio.value);
    try {
      await this.tell("point", { operating_point: radio.value });
      this.kept = radio.value;
      say(anchor);
    } catch (error) {
      this.showPoint(this.kept);
      say(anchor, error.message);
    }
  }

  showPoint(name) {
    const { card, row } = this;
    const point = this.points.find((candidate) => candidate.name === name);
    Object.assign(this.reading, { operating_point: point, verdict: point.verdict, summary: point.summary });
    for (const part of [card, row].flatMap((root) => [...root.querySelectorAll("[data-point]")])) part.hidden = part.dataset.point !== name;
    for (const radio of card.querySelectorAll("[type=radio]")) radio.checked = radio.value === name;
    for (const released of card.querySelectorAll("[name=operating_point]")) released.value = name;
    this.report.follow();
  }

  async print() {
    await this.tell("exported/print", { report: this.report.text });
    this.report.givenOut();
    this.printing = true;
    window.print();
  }

  async copy(button) {
    const text = this.report.field;
    await this.tell("exported/copy", { report: text.value });
    this.report.givenOut();
    try {
      await navigator.clipboard.writeText(text.value);
      button.dataset.label ??= button.textContent;
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = button.dataset.label), 1500);
    } catch {
      // Over plain HTTP a page may not write to the clipboard, so hand the text over selected.
      text.closest("details").open = true;
      text.focus();
      text.select();
    }
  }

  async downloadJson() {
    await this.tell("exported/json");
    save(new Blob([JSON.stringify(this.reading)], { type: "application/json" }), this.named("reading.json"));
  }
}
