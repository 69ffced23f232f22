// A radiologist's habits, by wheel, pointer and key.

const PIXELS_A_NOTCH = 50;
const CLICK_PIXELS = 4;
const RIGHT_BUTTON = 2;
const ARROWS = { ArrowUp: [0, -1], ArrowDown: [0, 1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] };

export function listen(viewer) {
  wheel(viewer);
  pointers(viewer);
  viewer.root.addEventListener("keydown", (event) => key(viewer, event));
}

function fromMiddle(canvas, { clientX, clientY }) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  return [clientX - left - width / 2, clientY - top - height / 2];
}

function wheel(viewer) {
  let turned = 0;
  const turn = (event) => {
    if (!event.ctrlKey && viewer.view.count === 1) return;
    event.preventDefault();
    // A mouse's notch is one slice however large; a touchpad's small steps add up to one.
    const pixels = event.deltaMode ? PIXELS_A_NOTCH * Math.sign(event.deltaY) : event.deltaY;
    if (event.ctrlKey) return viewer.magnify(Math.exp(-pixels / 400), ...fromMiddle(viewer.canvas, event));
    turned += pixels;
    if (Math.abs(turned) < PIXELS_A_NOTCH) return;
    viewer.go(viewer.place + Math.sign(turned));
    turned = 0;
  };
  viewer.canvas.addEventListener("wheel", turn, { passive: false });
}

function pointers(viewer) {
  const { canvas } = viewer;
  const down = new Map();
  let place;
  let dragged = 0;
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    down.set(event.pointerId, fromMiddle(canvas, event));
    place = viewer.place;
    dragged = 0;
    viewer.hover(fromMiddle(canvas, event));
  });
  canvas.addEventListener("lostpointercapture", (event) => down.delete(event.pointerId));
  canvas.addEventListener("click", (event) => dragged < CLICK_PIXELS && viewer.pick(...fromMiddle(canvas, event)));
  canvas.addEventListener("pointerleave", (event) => event.pointerType === "touch" || viewer.hover(null));
  canvas.addEventListener("pointermove", (event) => {
    viewer.hover(fromMiddle(canvas, event));
    if (!down.has(event.pointerId)) return;
    const [[x0, y0], [x, y]] = [down.get(event.pointerId), fromMiddle(canvas, event)];
    down.set(event.pointerId, [x, y]);
    const other = [...down].find(([id]) => id !== event.pointerId)?.[1];
    const { count } = viewer.view;
    dragged += Math.hypot(x - x0, y - y0);
    if (other) {
      const spread = (ax, ay) => Math.hypot(ax - other[0], ay - other[1]) + 1;
      viewer.magnify(spread(x, y) / spread(x0, y0), (x + other[0]) / 2, (y + other[1]) / 2);
      viewer.pan((x - x0) / 2, (y - y0) / 2);
    } else if (event.buttons === RIGHT_BUTTON && viewer.measures) {
      const { level, width } = viewer.window;
      const pace = Math.max(width, 100) / 400;
      viewer.setWindow({ width: width + (x - x0) * pace, level: level + (y - y0) * pace });
    } else if (event.shiftKey || event.buttons > 1 || count === 1) {
      viewer.pan(x - x0, y - y0);
    } else {
      place = Math.min(Math.max(place + ((y - y0) * count) / canvas.clientHeight, 0), count - 1);
      if (viewer.view.axis === "index") viewer.toSlice(Math.round(place));
      else viewer.go(Math.round(place));
    }
  });
}

export function key(viewer, event) {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("select, textarea, [type=number]")) return;
  const actions = {
    o: () => viewer.toggle(),
    "+": () => viewer.magnify(1.25),
    "=": () => viewer.magnify(1.25),
    "-": () => viewer.magnify(0.8),
    0: () => viewer.reset(),
    1: () => viewer.preset("lung"),
    2: () => viewer.preset("mediastinum"),
    3: () => viewer.preset("bone"),
    a: () => viewer.setPlane("axial"),
    c: () => viewer.setPlane("coronal"),
    s: () => viewer.setPlane("sagittal"),
  };
  if (!event.target.matches("input")) {
    for (const [name, [dx, dy]] of Object.entries(ARROWS)) {
      actions[name] = () => (event.shiftKey ? viewer.pan(-40 * dx, -40 * dy) : viewer.go(viewer.place + dx + dy));
    }
  }
  if (event.target === viewer.canvas) {
    const leaps = { PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
    for (const [name, leap] of Object.entries(leaps)) actions[name] = () => viewer.go(viewer.place + leap);
  }
  const name = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (!Object.hasOwn(actions, name)) return;
  event.preventDefault();
  actions[name]();
}
