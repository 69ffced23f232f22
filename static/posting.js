// Small requests beside the reading's own.

export function post(url, body = new FormData()) {
  body.set("csrf_token", document.querySelector("[name=csrf_token]")?.value ?? "");
  return fetch(url, { method: "POST", body, headers: { "X-Requested-With": "fetch" } });
}

/** Tell the audit trail of an export that the page made by itself. Only the deployed app has one. */
export function noteExport(card, how) {
  if (card.dataset.entry) post(`${card.dataset.entry}/exported/${how}`);
}

export function save(blob, download) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download }).click();
  URL.revokeObjectURL(href);
}
