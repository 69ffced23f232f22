// One result's card: its viewer, its report, its edits and its downloads.
// Every verdict comes from the server; choosing an operating point only shows another of them.
// In the deployed app the history is told of that choice, and nothing is exported until the audit trail has it.
import { followDelivery } from "./delivery.js";
import { FollowUp } from "./follow-up.js";
import { Planes } from "./planes.js";
import { ask, parsed, post, postAndBlock, save } from "./posting.js";
import { attempt, say } from "./problems.js";
import { Report } from "./report.js";
import { wireSlices } from "./slices.js";
import { Viewer } from "./viewer.js";

let onScreen = null;
addEventListener("beforeprint", () => onScreen?.beforePrint());

export class Result {
  constructor(card, batch) {
    const { entry } = card.dataset;
    Object.assign(this, { card, batch, entry, id: entry?.split("/").pop(), series: "", told: Promise.resolve() });
    this.row = document.importNode(card.querySelector("template.row").content.firstElementChild, true);
    this.planes = new Planes();
    this.first = card.querySelector("script")?.textContent;
    if (this.wasRead) this.report = new Report(card.querySelector(".report"));
    const priors = card.querySelector(".follow-up");
    if (priors) this.followUp = new FollowUp(this, priors);
  }

  /** Parsed when it is first wanted, since an upload may hold hundreds of studies. */
  get reading() {
    return (this.parsed ??= JSON.parse(this.first));
  }

  get rejected() {
    return (this.reading.rejected_lesions ?? []).map(({ number }) => number);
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
    return this.inTurn(() => this.entry && post(`${this.entry}/${what}`, fields));
  }

  inTurn(work) {
    const done = this.told.then(work);
    this.told = done.catch(() => {});
    return done;
  }

  /** Has the server make the card anew, after a lesion to `reject` or `restore` or for another prior study. */
  revise(edit = {}) {
    return this.inTurn(async () => {
      const fields = { place: this.batch.results.indexOf(this), prior: this.followUp?.chosen ?? "" };
      const asked = this.entry ? post(`${this.entry}/card`, fields, edit) : post(this.batch.routes.card, fields, this.allThatIsChosen(edit));
      this.take(parsed(await (await asked).text()));
      if (this.followUp?.open) await this.followUp.show(true);
    });
  }

  /** For a server that keeps nothing. */
  allThatIsChosen({ reject, restore }) {
    const rejected = [...this.rejected.filter((number) => number !== restore), reject ?? ""].join(" ");
    const prior_reading = JSON.stringify(this.followUp?.sibling?.reading ?? null);
    return { reading: this.first, rejected, operating_point: this.reading.operating_point.name, prior_reading };
  }

  /** The parts of a new card. The viewer and the report's text stay. */
  take(fresh) {
    const { card, reading } = this;
    const scrolled = card.querySelector(".lesions")?.scrollTop;
    for (const part of fresh.querySelectorAll("[data-part]")) card.querySelector(`[data-part="${part.dataset.part}"]`)?.replaceWith(part);
    if (scrolled) card.querySelector(".lesions").scrollTop = scrolled;
    this.row.replaceChildren(...fresh.querySelector("template.row").content.firstElementChild.children);
    for (const name of Object.keys(reading)) delete reading[name];
    Object.assign(reading, JSON.parse(fresh.querySelector("script").textContent));
    this.points = [reading.operating_point, ...reading.operating_points];
    this.showPoint((this.kept = reading.operating_point.name));
    this.viewer?.move();
  }

  compareLike(other) {
    const control = other.followUp.control.cloneNode(true);
    control.querySelector("select").value = other.followUp.chosen;
    this.card.querySelector("[data-part=changes]").before(control);
    this.followUp = new FollowUp(this, control);
    return attempt(control, control, () => this.revise());
  }

  async edit(button) {
    const lesion = Number(button.value);
    await this.revise({ [button.dataset.action]: lesion });
    this.card.querySelector(`.lesions [value="${lesion}"]`).focus({ preventScroll: true });
    await this.batch.reviseFollowers(this);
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
    this.followUp?.show(false);
    if (!visible) return this.planes.sleep();
    this.wake();
    if (this.viewer) return;
    this.kept = this.reading.operating_point.name;
    this.points = [this.reading.operating_point, ...this.reading.operating_points];
    this.viewer = new Viewer(this.card.querySelector(".viewer"), this.reading, this.planes);
    wireSlices(this.card, this.viewer);
    this.wireControls();
    followDelivery(this.card);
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
      reject: (button) => this.edit(button),
      restore: (button) => this.edit(button),
      beside: () => this.followUp.show(!this.followUp.open),
      json: () => this.downloadJson(),
      series: () => this.readSeries(card.querySelector(".resend select")),
      dicom: async () => save(await batch.download(this, "dicom"), this.named("dicom-results.zip")),
      labels: async () => save(await batch.download(this, "labels"), this.named("labels.nii.gz")),
      kept: async (link) => save(await (await this.told.then(() => ask(link.href))).blob(), this.named("dicom-results.zip")),
    };
    card.addEventListener("click", (event) => {
      const button = event.target.closest("[data-action]");
      if (!button) return;
      event.preventDefault();
      // The second click of a double click would land on Restore.
      if (event.detail < 2) attempt(button, button.closest(".lesions") ?? button.parentElement, () => actions[button.dataset.action](button));
    });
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
    Object.assign(this.reading, { operating_point: point, verdict: point.verdict, summary: point.summary, category: point.category });
    if (this.reading.severity) this.reading.severity.grade = point.grade;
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
