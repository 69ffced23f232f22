// One upload's results, and the form that they were read from. That form never changes: whatever has been chosen on
// the page since, another series or a download is asked for with the same files and the study's place among them.
import { body, parsed, post } from "./posting.js";
import { hasUnsavedReport } from "./report.js";
import { Result } from "./result.js";
import { send } from "./send.js";
import { wireTable } from "./studies.js";

const AGAIN_MS = 2000;
const CUT_SHORT = "The others did not arrive.";

export class Batch {
  /** `root` holds a table and cards from the server. `sent` is null where the page does not hold the files. */
  constructor(root, sent = null) {
    Object.assign(this, { sent, routes: document.body.dataset, place: 0, id: Math.random() });
    this.results = [...root.querySelectorAll(".result")].map((card) => new Result(card, this));
    this.table = root.querySelector(".studies");
    if (!this.table) return;
    this.table.querySelector("tbody").replaceChildren(...this.results.map(({ row }) => row));
    wireTable(this.table, this.results, (place) => this.announce("open", place));
  }

  /** Resolves as soon as the results are there. Their slices go on arriving. */
  static read(sent, on = {}) {
    return new Promise((resolve, reject) => {
      const following = new Map();
      const line = (message) => {
        if ("slice" in message) on.slice?.(message);
        else if ("place" in message) following.get(message.place).take(message);
        else if ("results" in message) {
          const batch = new Batch(parsed(message.results), sent);
          for (const place of message.following) following.set(place, Object.assign(batch.results[place].planes, { asked: true }));
          resolve(batch);
        }
      };
      const ended = (error = new Error("The connection was lost. Press Read to try again.")) => {
        reject(error);
        for (const planes of following.values()) planes.end(CUT_SHORT);
      };
      send(document.body.dataset.live, sent, { ...on, line }).then(ended, ended);
    });
  }

  /** From the history. Those that are no longer there are left out. */
  static async restore(ids) {
    return new Batch(parsed(await (await post(document.body.dataset.cards, { readings: ids.join(" ") })).text()));
  }

  announce(what, detail) {
    this.results[0].card.dispatchEvent(new CustomEvent(`batch-${what}`, { bubbles: true, detail }));
  }

  get elements() {
    return [this.table, ...this.results.map(({ card }) => card)].filter(Boolean);
  }

  /** Their ids in the history, or none in the local mode. */
  get kept() {
    return this.results.map(({ id }) => id).filter(Boolean);
  }

  open(place) {
    this.place = place in this.results ? place : 0;
    this.results.forEach((result, other) => result.show(other === this.place));
    return this.results[this.place];
  }

  /** The form again, for one study as it is on the screen. */
  formFor(result, series = result.series) {
    const { operating_point: point, operating_points: points } = result.reading;
    const stored = points.some(({ name }) => name === point.name);
    const place = this.results.indexOf(result);
    const rejected = series === result.series ? result.rejected.join(" ") : "";
    return body(this.sent, { place, series, reading: result.id ?? "", rejected, operating_point: stored ? point.name : "" });
  }

  async download(result, kind) {
    return (await post(this.routes[kind], this.formFor(result))).blob();
  }

  /** Those that did not follow their result: from the history, or by reading the same files again. */
  async fetchPlanes(result) {
    const { planes, entry } = result;
    const line = (message) => "place" in message && planes.take(message);
    try {
      if (entry) await send(`${entry}/planes`, null, { line });
      else if (this.sent) await send(this.routes.live, this.formFor(result), { line });
      planes.end(CUT_SHORT);
    } catch (error) {
      planes.end(error.message);
      if (error.again) setTimeout(() => this.fetchPlanes(result), AGAIN_MS);
      if (error.status === 401) document.addEventListener("login-resumed", () => this.fetchPlanes(result), { once: true });
    }
  }

  /** The other studies stay as they are, and so does this one unless the series can be read. */
  async readSeries(result, series) {
    if (hasUnsavedReport(result.card)) throw new Error("The report has edits. Copy or print it, or discard them, first.");
    const [fresh] = (await Batch.read(this.formFor(result, series))).results;
    if (!fresh.wasRead) throw new Error(`That series was not read. ${fresh.headline}`);
    this.results[this.results.indexOf(result)] = Object.assign(fresh, { series, batch: this });
    result.show(false);
    // Read alone, and with no history, it has not met the upload's other studies.
    if (result.followUp && !fresh.entry && fresh.reading.coverage === "whole") await fresh.compareLike(result);
    result.card.replaceWith(fresh.card);
    result.row.replaceWith(fresh.row);
    if (this.open(this.place) === fresh) fresh.focus();
    this.announce("changed");
    await this.reviseFollowers(fresh);
  }

  /** The studies that are compared with one that has changed. */
  reviseFollowers(changed) {
    return Promise.all(this.results.filter(({ followUp }) => followUp?.sibling === changed).map((result) => result.revise()));
  }
}
