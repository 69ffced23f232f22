// The reading page. Its state is the choice in the form, the batch that was last read, and the browser's history entry,
// which says which of that batch's studies is open. An entry holds no patient data: only ids of the app's history.
import { Batch } from "./batch.js";
import { Choice } from "./choice.js";
import { droppedFiles, namedFiles } from "./files.js";
import { ask } from "./posting.js";
import { hasUnsavedReport } from "./report.js";

const ids = ["page", "upload", "results", "busy", "stage", "progress", "cancel", "problem", "announcement", "example"];
// Found once, since an ended login takes them out of the document.
const view = Object.fromEntries(ids.map((id) => [id, document.getElementById(id)]));
const choice = new Choice(view.upload);
const modelsLink = document.querySelector("nav [href$='/models']");
let batch = null;
let request = null;

function say(problem) {
  Object.assign(view.problem, { textContent: problem, hidden: !problem });
  if (problem) view.problem.scrollIntoView({ block: "nearest" });
}

function progress(stage, share) {
  view.stage.textContent = stage;
  if (share === undefined) view.progress.removeAttribute("value");
  else view.progress.value = share;
}

function show(shown, place = 0) {
  view.results.replaceChildren(...(shown?.elements ?? []));
  // A visit to the model's card should not cost the results.
  modelsLink.target = shown ? "_blank" : "";
  if (!shown) return;
  view.page.classList.add("answered");
  return shown.open(place);
}

/** `opened` marks an entry that a click in the table added, from which Back returns to the table. */
const entry = (opened) => ({ batch: batch.id, place: batch.place, kept: batch.kept, opened });

async function read() {
  if (hasUnsavedReport(view.results) && !confirm("Your edits to the report were not copied or printed. Discard them?")) return;
  request?.abort();
  const own = (request = new AbortController());
  say(choice.objection);
  view.busy.hidden = Boolean(choice.objection);
  if (choice.objection) return;
  // The last result goes at once, so that it cannot be taken for this scan's.
  show((batch = null));
  view.announcement.textContent = "";
  const { study } = choice;
  progress("Sending…", 0);
  view.cancel.focus();
  try {
    batch = await Batch.read(choice.take(), {
      signal: own.signal,
      sent: (share) => (share < 1 ? progress(`Sending… ${Math.floor(100 * share)}%`, share) : progress(study ? "Fetching the study…" : "Sorting the files…")),
      slice: ({ slice, of, study: place }) => progress(`Reading slice ${slice + 1} of ${of}${place ? ` of study ${place + 1}` : ""}…`, (slice + 1) / of),
    });
    view.busy.hidden = true;
    const first = show(batch);
    // From a study that was found in the PACS, Back returns to what was found.
    history[study && !history.state ? "pushState" : "replaceState"](entry(false), "");
    first.focus(batch.table);
    view.announcement.textContent = batch.table ? `${batch.results.length} studies are ready.` : first.headline;
  } catch (error) {
    if (own !== request) return;
    view.busy.hidden = true;
    say(own.signal.aborted ? "Cancelled. Press Read to send the same files again." : error.message);
    view.upload.querySelector("[type=submit]").focus();
  }
}

/** Shows what the browser's history entry stands for, from the app's history if the page no longer holds it. */
async function follow() {
  const { state } = history;
  if (!state) return show(null);
  if (state.batch !== batch?.id) {
    show(null);
    if (!state.kept.length) return;
    try {
      const restored = Object.assign(await Batch.restore(state.kept), { id: state.batch });
      if (history.state?.batch !== state.batch || !view.busy.hidden || !restored.results.length) return;
      batch = restored;
    } catch (error) {
      return say(error.message);
    }
  }
  show(batch, state.place).focus(state.opened ? null : batch.table);
}

view.results.addEventListener("batch-open", ({ detail: place }) => {
  const result = batch.open(place);
  history[history.state?.opened ? "replaceState" : "pushState"](entry(true), "");
  result.focus();
});
view.results.addEventListener("batch-changed", () => history.replaceState(entry(history.state?.opened), ""));
addEventListener("popstate", follow);
addEventListener("beforeunload", (event) => {
  const unkept = batch?.results.some((result) => result.wasRead && !result.entry);
  if (unkept || !view.busy.hidden) event.preventDefault();
});

view.upload.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.submitter?.name === "pacs_study") choice.replace({ study: event.submitter.value });
  read();
});
// The second click of a double click would read the scan twice.
view.page.addEventListener("click", (event) => event.detail > 1 && event.target.form === view.upload && event.target.type === "submit" && event.preventDefault());
view.cancel.addEventListener("click", (event) => event.detail > 1 || request.abort());

function readFiles(files) {
  if (!view.page.isConnected) return;
  choice.replace({ files });
  read();
}

view.example.addEventListener("click", async (event) => {
  event.preventDefault();
  const { href, download: name } = view.example;
  try {
    readFiles([{ file: await (await ask(href)).blob(), name }]);
  } catch (error) {
    say(error.message);
  }
});
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
});
document.addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"));
document.addEventListener("drop", async (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  if (!event.dataTransfer.types.includes("Files")) return;
  try {
    readFiles(await droppedFiles(event.dataTransfer));
  } catch {
    say("The browser could not open what was dropped. Choose it with the buttons instead.");
  }
});
document.addEventListener("paste", ({ clipboardData: { files } }) => files.length && readFiles(namedFiles(files)));

if (view.results.querySelector(".result")) {
  // It came through the plain form.
  show((batch = new Batch(view.results)));
  history.replaceState(entry(false), "");
} else follow();
