// Forms are posted from here, so that a failure leaves the page and what was typed in place.
// A form's data-swap names the part of the page that its answer replaces. With data-stay it gets a "done" event.
import { parsed, post, save } from "./posting.js";
import { attempt } from "./problems.js";

const LEAVING_MS = 3000;

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (event.defaultPrevented || "plain" in form.dataset) return;
  event.preventDefault();
  const action = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  attempt(form, form.closest("nav") ?? form, () => submit(form, action, new FormData(form, submitter)));
});

async function submit(form, action, fields) {
  let answer;
  try {
    answer = await post(action, fields);
  } catch (error) {
    if (!swapped(form, error.text)) throw error;
    return;
  }
  const name = /filename=(.+)/.exec(answer.headers.get("Content-Disposition"))?.[1];
  if (name) return save(await answer.blob(), name);
  const text = await answer.text();
  if (swapped(form, text)) return;
  if ("stay" in form.dataset) return form.dispatchEvent(new Event("done", { bubbles: true }));
  const onward = new URL(JSON.parse(text).location, location);
  if (onward.pathname + onward.search !== location.pathname + location.search) location.assign(onward);
  else {
    history.scrollRestoration = "manual"; // The message that follows is at the top.
    history.replaceState(null, "", onward);
    location.reload();
  }
  // Busy until the next page is here, or the person has chosen to stay on this one.
  await new Promise((done) => setTimeout(done, LEAVING_MS));
}

function swapped(form, html = "") {
  const { swap } = form.dataset;
  const part = swap && parsed(html).getElementById(swap);
  if (!part) return false;
  document.getElementById(swap).replaceWith(part);
  part.scrollIntoView({ block: "nearest" });
  return true;
}

addEventListener("pageshow", () => setTimeout(() => (history.scrollRestoration = "auto")));
