// One scan on a canvas. Its state is a cursor, a plane and a window; a "move" event tells of any change to them.
// Without the scan's planes it steps between the key slices.
import { Axial, MISSING, Upright, pathOf } from "./cuts.js";
import { listen } from "./gestures.js";
import { Painter } from "./painter.js";

const WINDOWS = { lung: { level: -600, width: 1500 }, mediastinum: { level: 40, width: 400 }, bone: { level: 400, width: 1800 } };
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const loaded = (src) => Object.assign(new Image(), { src });
const signed = (number) => String(Math.round(number) || 0).replace("-", "−");

export class Viewer extends EventTarget {
  constructor(root, reading, planes) {
    super();
    const [{ index, width, height }] = reading.key_slices;
    Object.assign(this, { root, reading, planes, overlay: true, window: WINDOWS.lung, chosen: null, pointer: null });
    this.cursor = { index, x: width >> 1, y: height >> 1 };
    this.canvas = root.querySelector("canvas");
    this.painter = new Painter(this.canvas);
    this.cuts = { axial: (this.view = new Axial(reading, planes)) };
    this.keys = new Map(reading.key_slices.map((key) => [key.index, { ...key, image: loaded(key.image), activation: key.activation && loaded(key.activation) }]));
    this.wireTools();
    listen(this);
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    planes.addEventListener("change", ({ detail }) => this.planesChanged(detail));
    this.planesChanged();
  }

  wireTools() {
    const tools = {
      overlay: () => this.toggle(),
      in: () => this.magnify(1.4),
      out: () => this.magnify(1 / 1.4),
      reset: () => this.reset(),
      window: (name) => this.preset(name),
      plane: (name) => this.setPlane(name),
    };
    for (const button of this.root.querySelectorAll("[data-tool]")) button.addEventListener("click", () => tools[button.dataset.tool](button.value));
    for (const field of this.root.querySelectorAll("[data-window]")) {
      field.addEventListener("input", () => field.value && this.setWindow({ [field.dataset.window]: field.valueAsNumber }, field));
    }
  }

  get measures() {
    return this.planes.state !== "absent" && Boolean(this.planes.scale?.hounsfield);
  }

  planesChanged(index) {
    const { root, planes, reading } = this;
    root.dataset.planes = planes.state;
    if (planes.state === "absent") {
      Object.assign(this, { view: this.cuts.axial, window: WINDOWS.lung });
      this.toSlice(this.cursor.index);
    } else if (index === undefined || index === this.cursor.index || this.view !== this.cuts.axial) this.draw();
    for (const name of ["coronal", "sagittal"]) this.cuts[name] ??= Upright.of(name, reading, planes);
    root.querySelector(".windows").hidden = !this.measures;
    root.querySelector(".planes").hidden = !(this.measures && this.cuts.coronal);
    const note = planes.state === "absent" && this.keys.size < reading.slices.length ? `Only the key slices can be shown. ${planes.why}` : "";
    root.querySelector(".note").textContent = note;
  }

  /** Where it is along the axis that the plane is scrolled on. */
  get place() {
    return this.cursor[this.view.axis];
  }

  go(place) {
    if (this.view.axis === "index") this.toSlice(place, {}, Math.sign(place - this.place));
    else this.move({ [this.view.axis]: clamp(place, 0, this.view.count - 1) });
  }

  /** Where only key slices can be shown, the nearest of those that lie `onward`. */
  toSlice(wanted, more = {}, onward = 0) {
    let index = clamp(wanted, 0, this.reading.slices.length - 1);
    if (this.planes.state === "absent") {
      const ahead = [...this.keys.keys()].filter((key) => !onward || Math.sign(key - this.cursor.index) === onward);
      index = ahead.sort((a, b) => Math.abs(a - index) - Math.abs(b - index))[0] ?? this.cursor.index;
    }
    this.move({ index, ...more });
  }

  move(changes = {}) {
    Object.assign(this.cursor, changes);
    Object.assign(this.root.dataset, { index: this.cursor.index, plane: this.view.name });
    this.dispatchEvent(new Event("move"));
    this.draw();
  }

  /** The other planes pass through what was clicked. */
  pick(x, y) {
    if (!this.cut) return;
    const [across, down] = this.painter.placeAt(x, y);
    this.move(this.view.cursorAt(this.cursor, clamp(Math.floor(across), 0, this.cut.width - 1), clamp(Math.floor(down), 0, this.cut.height - 1)));
  }

  setPlane(name) {
    if (!this.cuts[name] || !this.measures || this.view === this.cuts[name]) return;
    this.view = this.cuts[name];
    this.painter.magnify(0);
    this.move();
  }

  preset(name) {
    this.setWindow(WINDOWS[name]);
  }

  /** `typedIn` is left as it is, since its number may be half written. */
  setWindow(changes, typedIn) {
    if (!this.measures) return;
    const { level, width } = { ...this.window, ...changes };
    this.window = { level: clamp(level, -1500, 3000), width: clamp(width, 1, 6000) };
    for (const field of this.root.querySelectorAll("[data-window]")) if (field !== typedIn) field.value = Math.round(this.window[field.dataset.window]);
    this.move();
  }

  toggle() {
    this.overlay = !this.overlay;
    this.draw();
  }

  magnify(...how) {
    this.painter.magnify(...how);
    this.root.classList.toggle("zoomed", this.painter.zoom > 1);
    this.draw();
  }

  pan(dx, dy) {
    this.painter.pan(dx, dy);
    this.draw();
  }

  reset() {
    this.magnify(0);
    this.preset("lung");
  }

  hover(place) {
    this.pointer = place;
    this.measure();
  }

  get caption() {
    const { slices, positive } = this.reading;
    const { scored, informative, probabilities, involvement_percent: opaque, instance_number: instance } = slices[this.cursor.index];
    const score = scored && `${positive} ${Math.round(100 * clamp(probabilities[positive], 0.01, 0.99))}%, opacity ${opaque}%`;
    const finding = !scored ? "not scored" : informative ? score : "not informative";
    return `${instance === undefined ? "Slice" : `Image ${instance}, slice`} ${this.cursor.index + 1} of ${slices.length}: ${finding}`;
  }

  draw() {
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      if (this.canvas.clientWidth) this.paint();
    });
  }

  paint() {
    const { root, view, cursor, painter } = this;
    const axial = view === this.cuts.axial;
    const key = axial ? this.keys.get(cursor.index) : undefined;
    const waiting = [key?.image, key?.activation].find((image) => image && !image.complete);
    if (waiting) return waiting.addEventListener("load", () => this.draw(), { once: true });

    const cut = (this.cut = view.cut(cursor));
    const caption = axial ? this.caption : `${view.name[0].toUpperCase()}${view.name.slice(1)} ${this.place + 1} of ${view.count}`;
    root.querySelector(".caption").textContent = cut || key ? caption : `${caption} (loading)`;
    root.classList.toggle("loading", !cut && !key);
    root.querySelectorAll(".side").forEach((label, side) => (label.textContent = view.sides[side]));
    const pressed = { overlay: () => this.overlay, plane: (name) => name === view.name, window: (name) => ["level", "width"].every((part) => WINDOWS[name][part] === this.window[part]) };
    for (const button of root.querySelectorAll("[aria-pressed]")) button.setAttribute("aria-pressed", pressed[button.dataset.tool](button.value));
    if (!cut && !key) return;

    const pictures = [cut ? painter.windowed(cut, this.planes.scale, this.window) : key.image];
    if (this.overlay && key?.activation) pictures.push(key.activation);
    painter.paint(pictures, cut ?? key, this.overlay ? this.paths(axial) : []);
    this.canvas.dataset.painted = this.place;
    this.measure();
  }

  paths(axial) {
    const paths = this.view.outlines(this.cursor).map(([part, path]) => [part, path, axial && part === "lung" ? [5, 4] : []]);
    const [x, y] = this.view.placeOf(this.cursor);
    const reach = this.reading.key_slices[0].width / 60;
    if (!axial) paths.push(["chosen", pathOf([[0, y, 2 * reach, y], [this.cut.width - 2 * reach, y, this.cut.width, y]])]);
    if (this.chosen && Object.entries(this.chosen).every(([part, value]) => this.cursor[part] === value)) {
      const arms = [[1, 0], [-1, 0], [0, 1], [0, -1]].map(([dx, dy]) => [x + dx * reach, y + dy * reach, x + 2.5 * dx * reach, y + 2.5 * dy * reach]);
      paths.push(["chosen", pathOf(arms)]);
    }
    return paths;
  }

  /** Goes to a place in the scan, and marks it. */
  mark(cursor) {
    this.chosen = cursor;
    this.painter.magnify(0);
    this.toSlice(cursor.index, { x: cursor.x, y: cursor.y });
  }

  measure() {
    const { cut, pointer } = this;
    let text = "";
    if (cut && pointer && this.measures) {
      const [x, y] = this.painter.placeAt(...pointer);
      const [column, row] = [Math.floor((x * cut.columns) / cut.width), Math.floor((y * cut.rows) / cut.height)];
      const value = column >= 0 && column < cut.columns ? cut.values[row * cut.columns + column] : undefined;
      const { step, offset } = this.planes.scale;
      // Zero is the padding outside the field of view.
      if (value && value !== MISSING) text = `${signed(offset + step * value)}${step > 1 ? ` ±${step / 2}` : ""} HU`;
    }
    this.root.querySelector(".value").textContent = text;
  }
}
