// One result's card: ties the viewer, the chart, the key slices and the buttons together.
// Every verdict comes from the server; choosing an operating point only shows another of them.
// In the deployed app the history is told of that choice, and nothing is exported until the audit trail has it.
import { save, tell, tellAndBlock } from "./posting.js";
import { Viewer } from "./viewer.js";

let onScreen = null;
addEventListener("beforeprint", () => onScreen?.beforePrint());

export class Result {
  /** `resend` has what needs the scan's files again. It is null where the page does not hold them. */
  constructor(card, pictures, resend) {
    this.card = card;
    this.pictures = pictures;
    this.resend = resend;
    this.told = Promise.resolve();
  }

  /** In turn, so that the history ends as the screen does. Resolves with whether it may go ahead. */
  tell(what, fields) {
    const { entry } = this.card.dataset;
    if (!entry) return Promise.resolve(true);
    return (this.told = this.told.then(async () => this.say(await tell(`${entry}/${what}`, fields))));
  }

  say(problem) {
    const line = this.card.querySelector(".problem");
    Object.assign(line, { textContent: problem, hidden: !problem, role: problem ? "alert" : null });
    if (problem) line.scrollIntoView({ block: "nearest" });
    return !problem;
  }

  /** A print that the audit trail has not taken shows only why. */
  beforePrint() {
    const { card } = this;
    if (!card.dataset.entry || !card.isConnected) return;
    card.classList.toggle("unaudited", !(this.printing || this.say(tellAndBlock(`${card.dataset.entry}/exported/print`))));
    this.printing = false;
  }

  get headline() {
    return this.card.querySelector("[data-point]:not([hidden]) h2, [data-reason]").textContent;
  }

  focus() {
    this.card.focus({ preventScroll: true });
    this.card.querySelector(".identity").scrollIntoView({ block: "nearest" });
    if (matchMedia("(max-width: 991px)").matches) this.card.parentElement.scrollIntoView();
  }

  /** Wired on first showing, since an upload may hold hundreds of studies. */
  show(visible) {
    this.card.hidden = !visible;
    if (visible) onScreen = this;
    const data = this.card.querySelector("script");
    if (!visible || !data || this.reading) return;
    this.reading = JSON.parse(data.textContent);
    this.points = [this.reading.operating_point, ...this.reading.operating_points];
    this.kept = this.reading.operating_point.name;
    this.wireSlices();
    this.wireControls();
  }

  wireSlices() {
    const { card, reading } = this;
    const chart = card.querySelector(".chart svg");
    const slider = card.querySelector(".chart input");
    const keys = card.querySelectorAll(".strip button");
    const viewer = new Viewer(card.querySelector(".viewer"), reading, this.pictures, (index, caption) => {
      for (const key of keys) key.setAttribute("aria-current", Number(key.dataset.index) === index);
      if (!chart) return;
      chart.querySelector(".cursor").setAttribute("transform", `translate(${index})`);
      slider.value = index;
      slider.setAttribute("aria-valuetext", caption);
    });
    for (const key of keys) key.addEventListener("click", () => viewer.go(Number(key.dataset.index)));
    if (!chart) return;
    slider.addEventListener("input", () => viewer.go(Number(slider.value)));
    const point = (event) => {
      if (!event.buttons) return;
      chart.setPointerCapture(event.pointerId);
      const { left, width } = chart.getBoundingClientRect();
      viewer.go(Math.floor(((event.clientX - left) / width) * reading.slices.length));
    };
    chart.addEventListener("pointerdown", point);
    chart.addEventListener("pointermove", point);
  }

  wireControls() {
    const { card } = this;
    if (!this.resend) for (const part of card.querySelectorAll(".resend")) part.remove();
    for (const radio of card.querySelectorAll("[type=radio]")) radio.addEventListener("change", () => this.choose(radio.value));
    const actions = {
      print: () => this.print(),
      copy: (button) => this.copy(button),
      json: () => this.download(),
      series: () => this.resend.series(card.querySelector(".resend select").value),
      dicom: (button) => this.resend.download("dicom", "dicom-results.zip", this, button),
      labels: (button) => this.resend.download("labels", "labels.nii.gz", this, button),
    };
    for (const button of card.querySelectorAll("[data-action]")) {
      button.addEventListener("click", () => actions[button.dataset.action](button));
    }
  }

  async choose(name) {
    this.showPoint(name);
    if (await this.tell("point", { operating_point: name })) this.kept = name;
    else this.showPoint(this.kept);
  }

  showPoint(name) {
    const point = this.points.find((candidate) => candidate.name === name);
    Object.assign(this.reading, { operating_point: point, verdict: point.verdict, summary: point.summary });
    for (const part of this.card.querySelectorAll("[data-point]")) part.hidden = part.dataset.point !== name;
    for (const radio of this.card.querySelectorAll("[type=radio]")) radio.checked = radio.value === name;
    for (const released of document.getElementsByName("operating_point")) released.value = name;
  }

  async print() {
    this.printing = await this.tell("exported/print");
    if (this.printing) window.print();
  }

  async copy(button) {
    if (!(await this.tell("exported/copy"))) return;
    const text = this.card.querySelector("textarea:not([hidden])");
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

  async download() {
    if (!(await this.tell("exported/json"))) return;
    save(new Blob([JSON.stringify(this.reading)], { type: "application/json" }), "reading.json");
  }
}
