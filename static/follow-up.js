// A reading beside the patient's earlier one. The two viewers keep the same relative height in the lungs.
import { attempt } from "./problems.js";
import { Viewer } from "./viewer.js";

export class FollowUp {
  /** `control` has the menu of earlier studies. Its values are ids in the history, or places in the batch. */
  constructor(result, control) {
    Object.assign(this, { result, control, menu: control.querySelector("select"), button: control.querySelector("button") });
    this.chosen = this.menu.value;
    this.menu.addEventListener("change", async () => {
      const before = this.chosen;
      this.chosen = this.menu.value;
      if (!(await attempt(this.menu, control, () => result.revise()))) this.chosen = before;
      this.menu.value = this.chosen;
    });
  }

  get open() {
    return Boolean(this.shown);
  }

  /** The earlier study, if it is in the same batch. */
  get sibling() {
    return this.result.batch.results.find((other, place) => (other.id ?? String(place)) === this.chosen);
  }

  async show(open) {
    const { card, viewer, batch } = this.result;
    this.shown?.prior.planes.sleep();
    this.shown?.listening.abort();
    this.shown = null;
    const prior = open && this.chosen && (this.sibling ?? (await batch.constructor.restore([this.chosen])).results[0]);
    card.classList.toggle("beside", Boolean(prior));
    this.button.setAttribute("aria-pressed", Boolean(prior));
    if (!prior) return;
    // A copy, so that no earlier viewer still listens to it.
    const old = card.querySelector("[data-part=prior] .viewer");
    const root = old.cloneNode(true);
    old.replaceWith(root);
    prior.wake();
    const other = new Viewer(root, prior.reading, prior.planes);
    this.shown = { prior, listening: new AbortController() };
    together(viewer, other, this.shown.listening.signal);
    root.scrollIntoView({ block: "nearest" });
  }
}

function together(one, other, signal) {
  let following = false;
  const follow = (leader, follower) => {
    if (following) return;
    following = true;
    follower.setPlane(leader.view.name);
    follower.setWindow(leader.window);
    const [from, to] = [leader, follower].map(({ reading }) => extentOf(reading));
    const depth = (from.top - leader.reading.slices[leader.cursor.index].position_mm) / from.height;
    const offsets = follower.reading.slices.map(({ position_mm }) => Math.abs(to.top - depth * to.height - position_mm));
    const across = (axis, side) => Math.min(Math.round((leader.cursor[axis] * to[side]) / from[side]), to[side] - 1);
    follower.toSlice(offsets.indexOf(Math.min(...offsets)), { x: across("x", "columns"), y: across("y", "rows") });
    following = false;
  };
  one.addEventListener("move", () => follow(one, other), { signal });
  other.addEventListener("move", () => follow(other, one), { signal });
  other.planes.addEventListener("change", ({ detail }) => detail === undefined && follow(one, other), { signal });
  follow(one, other);
}

function extentOf({ slices, key_slices: [{ width, height }] }) {
  const lungs = slices.filter(({ scored }) => scored).map(({ position_mm }) => position_mm);
  return { top: lungs[0], height: lungs[0] - lungs.at(-1), columns: width, rows: height };
}
