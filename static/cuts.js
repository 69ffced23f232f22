// The three ways to cut a scan. A cut is `columns` × `rows` values that cover `width` × `height` pixels of a slice.
// The cursor is { index, x, y }: a slice, and a place in its pixels.

export const MISSING = 0xffff;
const MOST_ROWS = 2000;
const FEWEST_SLICES = 8;
const PARTS = ["lung", "opacity"];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Axial {
  name = "axial";
  axis = "index";
  sides = ["R", "L"];

  constructor(reading, planes) {
    Object.assign(this, { reading, planes, count: reading.slices.length });
  }

  cut({ index }) {
    return this.planes.decoded[index];
  }

  outlines({ index }) {
    const outlines = this.reading.slices[index].outlines;
    return PARTS.map((part) => [part, pathOf(outlines?.[part] ?? [])]);
  }

  cursorAt(cursor, x, y) {
    return { ...cursor, x, y };
  }

  placeOf({ x, y }) {
    return [x, y];
  }
}

export const pathOf = (polygons) => new Path2D(polygons.map((points) => `M${points.join(" ")}Z`).join(""));

/** Coronal or sagittal, head up. Its rows are evenly spaced, whatever the slices are; a gap between slices stays black. */
export class Upright {
  /** Null where the scan does not say where its slices lie. */
  static of(name, reading, planes) {
    const { slices, series } = reading;
    const placed = slices.length >= FEWEST_SLICES && slices.every((slice) => "position_mm" in slice);
    return placed && series.oriented && planes.scale?.pixel_mm ? new Upright(name, reading, planes) : null;
  }

  constructor(name, reading, planes) {
    const { width, height } = reading.key_slices[0];
    const coronal = name === "coronal";
    Object.assign(this, { name, reading, planes, coronal }, coronal
      ? { axis: "y", along: "x", count: height, width, sides: ["R", "L"] }
      : { axis: "x", along: "y", count: width, width: height, sides: ["A", "P"] });
    const depths = reading.slices.map(({ position_mm }) => reading.slices[0].position_mm - position_mm);
    const steps = depths.slice(1).map((depth, i) => depth - depths[i]);
    const usual = [...steps].sort((a, b) => a - b)[steps.length >> 1];
    const rows = Math.min(Math.round(depths.at(-1) / usual) + 1, MOST_ROWS);
    const step = depths.at(-1) / (rows - 1);
    let nearest = 0;
    this.slices = Array.from({ length: rows }, (_, row) => {
      const off = (index) => Math.abs(depths[index] - row * step);
      while (nearest + 1 < depths.length && off(nearest + 1) <= off(nearest)) nearest++;
      const pitch = Math.min(steps[nearest - 1] ?? Infinity, steps[nearest] ?? Infinity);
      return off(nearest) <= 0.75 * Math.max(pitch, step) ? nearest : -1;
    });
    this.rowHeight = step / planes.scale.pixel_mm;
    this.tops = depths.map((depth) => depth / planes.scale.pixel_mm);
  }

  cut(cursor) {
    const first = this.planes.decoded.find(Boolean);
    if (!first) return;
    const [columns, lines] = this.coronal ? [first.columns, first.rows] : [first.rows, first.columns];
    const line = Math.floor(((cursor[this.axis] + 0.5) * lines) / this.count);
    const [start, stride] = this.coronal ? [line * first.columns, 1] : [line, first.columns];
    const rows = this.slices.length;
    const values = (this.values ??= new Uint16Array(columns * rows));
    this.slices.forEach((index, row) => {
      const source = this.planes.decoded[index]?.values;
      for (let i = 0; i < columns; i++) values[row * columns + i] = source ? source[start + i * stride] : MISSING;
    });
    return { values, columns, rows, width: this.width, height: rows * this.rowHeight };
  }

  /** A row is inside between pairs of crossings. Two rows differ between pairs of their crossings taken together. */
  outlines(cursor) {
    return PARTS.map((part) => {
      const path = new Path2D();
      let above = [];
      [...this.slices, -1].forEach((index, row) => {
        const own = this.crossings(this.reading.slices[index]?.outlines?.[part] ?? [], cursor[this.axis] + 0.5);
        const both = [...above, ...own].sort((a, b) => a - b);
        const top = row * this.rowHeight;
        for (let i = 0; i < both.length; i += 2) if (both[i] !== both[i + 1]) path.rect(both[i], top, both[i + 1] - both[i], 0);
        for (const at of own) path.rect(at, top, 0, this.rowHeight);
        above = own;
      });
      return [part, path];
    });
  }

  crossings(polygons, level) {
    const [along, across] = this.coronal ? [0, 1] : [1, 0];
    const found = [];
    for (const points of polygons) {
      for (let i = 0, last = points.length - 2; i < points.length; last = i, i += 2) {
        const from = points[last + across];
        const to = points[i + across];
        if (from < level === to < level) continue;
        found.push(points[last + along] + ((points[i + along] - points[last + along]) * (level - from)) / (to - from));
      }
    }
    return found;
  }

  cursorAt(cursor, x, y) {
    const index = this.slices[clamp(Math.floor(y / this.rowHeight), 0, this.slices.length - 1)];
    return { ...cursor, [this.along]: x, index: index < 0 ? cursor.index : index };
  }

  placeOf(cursor) {
    return [cursor[this.along], this.tops[cursor.index] + this.rowHeight / 2];
  }
}
