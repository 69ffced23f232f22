// A reading's slices in Hounsfield units, as they arrive. groundglass/reading/planes.py describes their form.

export class Planes extends EventTarget {
  /** `state` is "coming", "here" or "absent". While asleep, only the compressed planes are held. */
  constructor() {
    super();
    Object.assign(this, { state: "coming", asked: false, scale: null, packed: [], decoded: [], users: 0, queue: Promise.resolve() });
  }

  /** A line of the server's stream. */
  take(message) {
    if (message.scale) {
      this.scale = message.scale;
      this.become("coming");
    } else if (message.whole) this.become("here");
    else {
      this.packed[message.plane] = message.data;
      this.unpack(message.plane);
    }
  }

  /** The stream is over. `why` is shown unless all the planes came. */
  end(why) {
    this.become("absent", why);
  }

  become(state, why) {
    this.queue = this.queue.then(() => {
      if (this.state === "here") return;
      Object.assign(this, { state, why });
      this.dispatchEvent(new Event("change"));
    });
  }

  wake() {
    if (this.users++) return;
    this.packed.forEach((_, index) => this.unpack(index));
  }

  sleep() {
    if (!--this.users) this.decoded = [];
  }

  unpack(index) {
    this.queue = this.queue.then(async () => {
      if (!this.users || this.decoded[index]) return;
      const plane = await decode(this.packed[index]);
      if (this.users) this.decoded[index] = plane;
      this.dispatchEvent(new CustomEvent("change", { detail: index }));
    });
  }
}

function bytesOf(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

async function decode(base64) {
  const packed = bytesOf(base64);
  const sizes = new DataView(packed.buffer);
  const [columns, rows, width, height] = [0, 2, 4, 6].map((at) => sizes.getUint16(at, true));
  const stream = new Response(packed.subarray(8)).body.pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const values = new Uint16Array(columns * rows);
  for (let y = 0, i = 0; y < rows; y++) {
    for (let x = 0, along = 0; x < columns; x++, i++) {
      const zigzag = bytes[i] | (bytes[values.length + i] << 8);
      along += (zigzag >> 1) ^ -(zigzag & 1);
      values[i] = y ? along + values[i - columns] : along;
    }
  }
  return { values, columns, rows, width, height };
}
