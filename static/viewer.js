// Draws one slice with its outlines, zoomed and panned.
import { listen } from "./gestures.js";

const PENS = { lung: ["#3db5ff", [5, 4]], opacity: ["#ffd400", []] };
const MOST_ZOOM = 12;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const loaded = (src) => Object.assign(new Image(), { src });

export class Viewer {
  /** `pictures` has an entry for each slice, or none: then only the key slices can be shown. */
  constructor(root, reading, pictures, onSlice) {
    Object.assign(this, { root, reading, onSlice, overlay: true, zoom: 1, x: 0, y: 0 });
    this.canvas = root.querySelector("canvas");
    this.frames = pictures.map(({ picture, width, height }) => ({ source: picture, width, height }));
    for (const { index, image, activation, width, height } of reading.key_slices) {
      this.frames[index] = { source: image, width, height, activation: activation && loaded(activation) };
    }
    const tools = { overlay: () => this.toggle(), in: () => this.magnify(1.4), out: () => this.magnify(1 / 1.4), reset: () => this.reset() };
    for (const button of root.querySelectorAll("[data-tool]")) button.addEventListener("click", tools[button.dataset.tool]);
    listen(this);
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    this.go(reading.key_slices[0].index);
  }

  go(index) {
    const { slices, positive } = this.reading;
    this.index = clamp(index, 0, slices.length - 1);
    const { scored, informative, probabilities, involvement_percent: opaque } = slices[this.index];
    const score = scored && `${positive} ${Math.round(100 * clamp(probabilities[positive], 0.01, 0.99))}%, opacity ${opaque}%`;
    const finding = !scored ? "not scored" : informative ? score : "not informative";
    const caption = `Slice ${this.index + 1} of ${slices.length}: ${finding}`;
    this.root.querySelector(".caption").textContent = this.frames[this.index] ? caption : `${caption} (no picture: not a key slice)`;
    this.root.dataset.index = this.index;
    // Neighbours load ahead of the wheel.
    for (const frame of this.frames.slice(Math.max(0, this.index - 12), this.index + 13)) {
      if (frame) frame.image ??= loaded(frame.source);
    }
    this.onSlice(this.index, caption);
    this.draw();
  }

  toggle() {
    this.overlay = !this.overlay;
    this.root.querySelector("[data-tool=overlay]").setAttribute("aria-pressed", this.overlay);
    this.draw();
  }

  /** About a point, given in CSS pixels from the middle. */
  magnify(factor, x = 0, y = 0) {
    const change = clamp(this.zoom * factor, 1, MOST_ZOOM) / this.zoom;
    this.zoom *= change;
    this.root.classList.toggle("zoomed", this.zoom > 1);
    this.pan((this.x - x) * (change - 1), (this.y - y) * (change - 1));
  }

  pan(dx, dy) {
    const [reachX, reachY] = [this.canvas.clientWidth, this.canvas.clientHeight].map((side) => (side * (this.zoom - 1)) / 2);
    this.x = clamp(this.x + dx, -reachX, reachX);
    this.y = clamp(this.y + dy, -reachY, reachY);
    this.draw();
  }

  reset() {
    this.magnify(0);
  }

  draw() {
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      this.paint();
    });
  }

  paint() {
    const { canvas, index } = this;
    const frame = this.frames[index];
    const waiting = [frame?.image, frame?.activation].find((image) => image && !image.complete);
    if (waiting) return waiting.addEventListener("load", () => this.draw(), { once: true });

    const density = devicePixelRatio;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * density));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const pen = canvas.getContext("2d", { alpha: false });
    pen.resetTransform();
    pen.clearRect(0, 0, width, height);
    canvas.dataset.painted = index;
    if (!frame) return;

    const scale = this.zoom * Math.min(width / frame.width, height / frame.height);
    pen.setTransform(scale, 0, 0, scale, width / 2 + this.x * density, height / 2 + this.y * density);
    pen.translate(-frame.width / 2, -frame.height / 2);
    pen.drawImage(frame.image, 0, 0, frame.width, frame.height);
    if (!this.overlay) return;
    if (frame.activation) pen.drawImage(frame.activation, 0, 0, frame.width, frame.height);
    const pixel = density / scale;
    for (const [part, polygons] of Object.entries(this.reading.slices[index].outlines ?? {})) {
      const [colour, dashes] = PENS[part];
      Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5 * pixel, lineJoin: "round" });
      pen.setLineDash(dashes.map((length) => length * pixel));
      pen.stroke(new Path2D(polygons.map((points) => `M${points.join(" ")}Z`).join("")));
    }
  }
}
