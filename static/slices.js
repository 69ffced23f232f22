// Ties a card's key slices, chart and list of lesions to its viewer.
import { key } from "./gestures.js";

export function wireSlices(card, viewer) {
  const { reading } = viewer;
  const chart = card.querySelector(".chart svg");
  const slider = card.querySelector(".chart input");
  const keys = card.querySelectorAll(".strip button");
  viewer.addEventListener("move", () => {
    const { index } = viewer.cursor;
    for (const button of keys) button.setAttribute("aria-current", Number(button.dataset.index) === index);
    if (!chart) return;
    chart.querySelector(".cursor").setAttribute("transform", `translate(${index})`);
    slider.value = index;
    slider.setAttribute("aria-valuetext", viewer.caption);
  });
  viewer.move();
  // On the whole card, so that keys work as soon as a result shows.
  card.addEventListener("keydown", (event) => key(viewer, event));
  for (const button of keys) button.addEventListener("click", () => viewer.toSlice(Number(button.dataset.index)));
  card.addEventListener("click", ({ target }) => {
    const number = Number(target.closest("[data-lesion]")?.dataset.lesion);
    if (!number) return;
    const { key_slice: index, x, y } = [...reading.lesions, ...(reading.rejected_lesions ?? [])].find((lesion) => lesion.number === number);
    viewer.mark({ index, x, y });
    viewer.canvas.scrollIntoView({ block: "nearest" });
  });
  if (chart) wireChart(chart, slider, viewer);
}

function wireChart(chart, slider, viewer) {
  slider.addEventListener("input", () => viewer.toSlice(Number(slider.value), {}, Math.sign(slider.value - viewer.cursor.index)));
  const go = ({ clientX }) => {
    const { left, width } = chart.getBoundingClientRect();
    viewer.toSlice(Math.floor(((clientX - left) / width) * viewer.reading.slices.length));
  };
  const drag = (event) => {
    // A finger that lands on the chart may be scrolling the page, so only its tap counts.
    if (!event.buttons || event.pointerType === "touch") return;
    chart.setPointerCapture(event.pointerId);
    go(event);
  };
  chart.addEventListener("click", go);
  chart.addEventListener("pointerdown", drag);
  chart.addEventListener("pointermove", drag);
}
