// Draws a cut on a canvas: windowed, zoomed and panned, with its outlines.
import { MISSING } from "./cuts.js";

const PENS = { lung: ["#3db5ff", 1.25], opacity: ["#ffd400", 1.25], chosen: ["#ff5ad9", 2.5] };
const MOST_ZOOM = 12;
const VALUES = 4608;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Painter {
  constructor(canvas) {
    Object.assign(this, { canvas, zoom: 1, x: 0, y: 0, buffer: document.createElement("canvas") });
    this.pen = canvas.getContext("2d", { alpha: false });
    this.greys = new Uint32Array(MISSING + 1);
  }

  /** About a point, given in CSS pixels from the middle. */
  magnify(factor, x = 0, y = 0) {
    const change = clamp(this.zoom * factor, 1, MOST_ZOOM) / this.zoom;
    this.zoom *= change;
    this.pan((this.x - x) * (change - 1), (this.y - y) * (change - 1));
  }

  pan(dx, dy) {
    const [reachX, reachY] = [this.canvas.clientWidth, this.canvas.clientHeight].map((side) => (side * (this.zoom - 1)) / 2);
    this.x = clamp(this.x + dx, -reachX, reachX);
    this.y = clamp(this.y + dy, -reachY, reachY);
  }

  /** A cut's values as a picture. */
  windowed({ values, columns, rows }, { step, offset }, { level, width }) {
    const { greys, buffer } = this;
    const asked = [step, offset, level, width].join();
    if (asked !== this.tabled) {
      this.tabled = asked;
      const bytes = new Uint8ClampedArray(greys.buffer);
      for (let value = 0, at = 0; value < VALUES; value++, at += 4) {
        bytes[at] = bytes[at + 1] = bytes[at + 2] = 255 * ((offset + step * value - level) / width + 0.5);
        bytes[at + 3] = 255;
      }
    }
    if (buffer.width !== columns || buffer.height !== rows || !this.image) {
      Object.assign(buffer, { width: columns, height: rows });
      this.image = new ImageData(columns, rows);
    }
    const pixels = new Uint32Array(this.image.data.buffer);
    for (let i = 0; i < pixels.length; i++) pixels[i] = greys[values[i]];
    buffer.getContext("2d").putImageData(this.image, 0, 0);
    return buffer;
  }

  /** The pictures, one over another, cover `width` × `height` of the paths' units. */
  paint(pictures, { width, height }, paths) {
    const { canvas, pen } = this;
    const density = devicePixelRatio;
    const [across, down] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * density));
    if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
    pen.resetTransform();
    pen.clearRect(0, 0, across, down);
    const scale = this.zoom * Math.min(across / width, down / height);
    pen.setTransform(scale, 0, 0, scale, across / 2 + this.x * density, down / 2 + this.y * density);
    pen.translate(-width / 2, -height / 2);
    for (const picture of pictures) pen.drawImage(picture, 0, 0, width, height);
    for (const [part, path, dashes = []] of paths) {
      const [strokeStyle, pixels] = PENS[part];
      Object.assign(pen, { strokeStyle, lineWidth: (pixels * density) / scale, lineJoin: "bevel" });
      pen.setLineDash(dashes.map((length) => (length * density) / scale));
      pen.stroke(path);
    }
  }

  /** From CSS pixels off the middle to the units of what was last painted. */
  placeAt(x, y) {
    const { width, height } = this.canvas;
    const place = this.pen.getTransform().inverse().transformPoint({ x: width / 2 + x * devicePixelRatio, y: height / 2 + y * devicePixelRatio });
    return [place.x, place.y];
  }
}
