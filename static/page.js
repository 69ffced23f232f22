// The reading page: takes files, sends them, and puts the answers in place.
import { droppedFiles, namedFiles } from "./files.js";
import { post, save } from "./posting.js";
import { Result } from "./result.js";
import { send } from "./send.js";
import { showStudies } from "./studies.js";

const element = (id) => document.getElementById(id);
const form = element("upload");
const inputs = [element("files"), element("folder")];
let files = []; // Kept so that another series or model needs no second choosing.
let study = ""; // In the PACS, in place of files.
let series = "";
let request = null;

function say(problem) {
  element("problem").textContent = problem;
  element("problem").hidden = !problem;
}

function progress(stage, share) {
  element("stage").textContent = stage;
  if (share === undefined) element("progress").removeAttribute("value");
  else element("progress").value = share;
}

function objection() {
  const { maxFiles, maxBytes } = form.dataset;
  if (!files.length && !study) return "Choose the scan's files or its folder first.";
  const advice = "Send one series at a time.";
  if (files.length > maxFiles) return `This is past the limit of ${Number(maxFiles).toLocaleString("en")} files. ${advice}`;
  if (files.reduce((sum, { file }) => sum + file.size, 0) > maxBytes) {
    return `This is past the limit of ${Number(maxBytes).toLocaleString("en")} bytes an upload. ${advice}`;
  }
  return "";
}

async function read() {
  request?.abort();
  // The last result goes at once, so that it cannot be taken for this scan's.
  element("results").replaceChildren();
  element("announcement").textContent = "";
  say(objection());
  element("busy").hidden = !element("problem").hidden;
  if (element("busy").hidden) return;

  const body = new FormData(form);
  body.delete("files");
  body.set("series", series);
  body.set("pacs_study", study);
  for (const { file, name } of files) body.append("files", file, name);
  const resend = { series: readSeries, download: (...what) => download(body, ...what) };
  const own = (request = new AbortController());
  const results = [];
  let pictures = [];
  progress("Sending…", 0);
  element("cancel").focus();
  try {
    const table = await send(form.dataset.live, body, own.signal, {
      sent: (share) => (share < 1 ? progress(`Sending… ${Math.floor(100 * share)}%`, share) : progress(study ? "Fetching the study…" : "Sorting the files…")),
      slice(message) {
        if (message.slice === 0) pictures = [];
        pictures.push(message);
        const study = results.length ? ` of study ${results.length + 1}` : "";
        progress(`Reading slice ${message.slice + 1} of ${message.of}${study}…`, (message.slice + 1) / message.of);
      },
      card: (html) => results.push(new Result(parsed(html), pictures, resend)),
    });
    element("results").append(...[parsed(table), ...results.map(({ card }) => card)].filter(Boolean));
    element("page").classList.add("answered");
    element("busy").hidden = true;
    showStudies(element("results"), results);
    results[0].focus();
    element("announcement").textContent = results.length > 1 ? `${results.length} studies are ready.` : results[0].headline;
  } catch (error) {
    if (own !== request) return;
    element("busy").hidden = true;
    say(own.signal.aborted ? "Cancelled. Press Read to send the same files again." : error.message);
    form.querySelector("[type=submit]").focus();
  }
}

function parsed(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content.firstElementChild;
}

function readSeries(chosen) {
  series = chosen;
  read();
}

/** The files that were read are sent again, whatever has been chosen in the form since. */
async function download(sent, kind, filename, { reading, card }, button) {
  const body = new FormData();
  for (const [name, value] of sent) body.append(name, value);
  body.set("series", reading.series.uid ?? "");
  body.set("place", card.id.replace("result-", ""));
  body.set("reading", reading.id ?? "");
  const { name } = reading.operating_point;
  if (reading.operating_points.some((point) => point.name === name)) body.set("operating_point", name);
  button.disabled = true;
  say("");
  try {
    const answer = await post(form.dataset[kind], body);
    if (answer.ok) save(await answer.blob(), filename);
    else say((await answer.json()).message);
  } catch {
    say("The file could not be fetched. Try again.");
  }
  button.disabled = false;
}

function choose(chosen, keep) {
  files = chosen;
  study = "";
  series = "";
  for (const input of inputs) if (input !== keep) input.value = "";
}

for (const input of inputs) {
  input.addEventListener("change", () => choose(namedFiles(input.files), input));
  if (input.files.length) choose(namedFiles(input.files), input);
}
form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.submitter?.name === "pacs_study") {
    choose([]);
    study = event.submitter.value;
  }
  read();
});
element("cancel").addEventListener("click", () => request.abort());

document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
});
document.addEventListener("dragleave", () => document.body.classList.remove("dropping"));
document.addEventListener("drop", async (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  if (!event.dataTransfer.types.includes("Files")) return;
  try {
    choose(await droppedFiles(event.dataTransfer));
    read();
  } catch {
    say("The browser could not open what was dropped. Choose it with the buttons instead.");
  }
});
document.addEventListener("paste", (event) => {
  if (!event.clipboardData.files.length) return;
  choose(namedFiles(event.clipboardData.files));
  read();
});

// A result that came through the plain form has only its key slices to show.
const plain = [...document.querySelectorAll(".result")].map((card) => new Result(card, [], null));
if (plain.length) showStudies(element("results"), plain);
