// The table of an upload's studies: sorts its rows, and exports what they show.
import { save } from "./posting.js";
import { attempt } from "./problems.js";

const collator = new Intl.Collator(undefined, { numeric: true });
const bytes = (base64) => Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));

/** `results` is the batch's own list, so it is always the present one. */
export function wireTable(table, results, open) {
  const body = table.querySelector("tbody");
  body.addEventListener("click", (event) => {
    event.preventDefault();
    const place = results.findIndex(({ row }) => row.contains(event.target));
    if (place >= 0) open(place);
  });
  const link = table.querySelector("[download]");
  link.addEventListener("click", (event) => {
    event.preventDefault();
    attempt(link, link.parentElement, async () => {
      await Promise.all(results.map((result) => result.tell("exported/csv")));
      const lines = results.map(({ row }) => row.querySelector("[data-csv]:not([hidden])").dataset.csv);
      save(new Blob([link.dataset.heading.split(",")[1], ...lines].map(bytes), { type: "text/csv" }), link.download);
    });
  });
  const headings = [...table.querySelectorAll("thead th")];
  headings.forEach((heading, column) =>
    heading.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      body.append(...[...body.rows].sort((a, b) => sign * compare(a.cells[column], b.cells[column])));
    }),
  );
}

function compare(a, b) {
  return "value" in a.dataset ? a.dataset.value - b.dataset.value : collator.compare(a.innerText, b.innerText);
}
