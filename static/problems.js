// What went wrong is said right below the control that was used, and brought on screen.

const busy = new WeakSet();

/** With no text, takes the last one away. */
export function say(anchor, text) {
  if (anchor.nextElementSibling?.matches(".problem")) anchor.nextElementSibling.remove();
  if (!text) return;
  const line = Object.assign(document.createElement("p"), { className: "alert alert-warning my-2 problem", textContent: text });
  line.setAttribute("role", "alert");
  anchor.after(line);
  line.scrollIntoView({ block: "nearest" });
}

/** Runs `work` unless `control`'s last is still running, as after a double click. Resolves with whether it went well. */
export async function attempt(control, anchor, work) {
  if (busy.has(control)) return false;
  busy.add(control);
  control.setAttribute("aria-busy", "true");
  say(anchor);
  try {
    await work();
    return true;
  } catch (error) {
    say(anchor, error.message);
    return false;
  } finally {
    busy.delete(control);
    control.removeAttribute("aria-busy");
  }
}
