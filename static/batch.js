// One upload's results, and the form that they were read from. That form never changes: whatever has been chosen on
// the page since, another series or a download is asked for with the same files and the study's place among them.
import { body, parsed, post } from "./posting.js";
import { Result } from "./result.js";
import { send } from "./send.js";
import { wireTable } from "./studies.js";

export class Batch {
  /** `sent` is null where the page does not hold the files. `routes` has the URLs that take them again. */
  constructor(sent, routes) {
    Object.assign(this, { sent, routes, results: [], table: null, place: 0, id: Math.random() });
  }

  /** Of a table and cards that the server has rendered together. */
  static of(root) {
    const batch = new Batch(null, {});
    for (const card of root.querySelectorAll(".result")) batch.add(card, []);
    batch.setTable(root.querySelector(".studies"));
    return batch;
  }

  add(card, pictures) {
    this.results.push(new Result(card, pictures, this));
  }

  setTable(table) {
    this.table = table;
    if (!table) return;
    table.querySelector("tbody").replaceChildren(...this.results.map(({ row }) => row));
    wireTable(table, this.results, (place) => this.announce("open", place));
  }

  announce(what, detail) {
    this.results[0].card.dispatchEvent(new CustomEvent(`batch-${what}`, { bubbles: true, detail }));
  }

  get elements() {
    return [this.table, ...this.results.map(({ card }) => card)].filter(Boolean);
  }

  /** Their ids in the history, or none in the local mode. */
  get kept() {
    return this.results.map(({ card }) => card.dataset.entry?.split("/").pop()).filter(Boolean);
  }

  open(place) {
    this.place = place in this.results ? place : 0;
    this.results.forEach((result, other) => result.show(other === this.place));
    return this.results[this.place];
  }

  fieldsFor(result, series = result.series) {
    const { id = "", operating_point: point, operating_points: points } = result.reading;
    const stored = points.some(({ name }) => name === point.name);
    return { place: this.results.indexOf(result), series, reading: id, operating_point: stored ? point.name : "" };
  }

  async download(result, kind) {
    return (await post(this.routes[kind], this.sent, this.fieldsFor(result))).blob();
  }

  /** The other studies stay as they are, and so does this one unless the series can be read. */
  async readSeries(result, series) {
    let card;
    const pictures = [];
    const on = { slice: (message) => pictures.push(message), card: (html) => (card = parsed(html).firstElementChild) };
    await send(this.routes.live, body(this.sent, this.fieldsFor(result, series)), null, on);
    const refusal = card.querySelector("[data-reason]");
    if (refusal) throw new Error(`That series was not read. ${refusal.textContent}`);
    const fresh = Object.assign(new Result(card, pictures, this), { series });
    this.results[this.results.indexOf(result)] = fresh;
    result.card.replaceWith(fresh.card);
    result.row.replaceWith(fresh.row);
    if (this.open(this.place) === fresh) fresh.focus();
    this.announce("changed");
  }
}
