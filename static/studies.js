// The table of an upload's studies: sorts, and shows one study's card at a time.

const collator = new Intl.Collator(undefined, { numeric: true });

export function showStudies(container, results) {
  const rows = [...container.querySelectorAll(".studies tbody tr")];
  const open = (chosen) => {
    results.forEach((result, place) => result.show(place === chosen));
    rows.forEach((row, place) => row.setAttribute("aria-current", place === chosen));
  };
  rows.forEach((row, place) =>
    row.addEventListener("click", (event) => {
      event.preventDefault();
      open(place);
    }),
  );
  container.querySelector(".studies [download]")?.addEventListener("click", async (event) => {
    event.preventDefault();
    const { href, download } = event.currentTarget;
    const noted = await Promise.all(results.map((result) => result.tell("exported/csv")));
    if (noted.every(Boolean)) Object.assign(document.createElement("a"), { href, download }).click();
    else open(noted.indexOf(false));
  });
  const headings = [...container.querySelectorAll(".studies thead th")];
  headings.forEach((heading, column) =>
    heading.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      rows[0].parentElement.append(...[...rows].sort((a, b) => sign * compare(a.cells[column], b.cells[column])));
    }),
  );
  open(0);
}

function compare(a, b) {
  return "value" in a.dataset ? a.dataset.value - b.dataset.value : collator.compare(a.textContent, b.textContent);
}
