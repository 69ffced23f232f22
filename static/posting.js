// Requests to the server, and what to do with their answers. A failure is an Error in a clinician's words.

const HEADERS = { "X-Requested-With": "fetch" };
const UNREACHABLE = "The server cannot be reached, so that was not done. Try again.";

/** A copy of a form's data, or of an object, with the login's present CSRF token. */
export function body(fields = {}, changes = {}) {
  const copy = new FormData();
  for (const [name, value] of fields instanceof FormData ? fields : Object.entries(fields)) copy.append(name, value);
  const csrf_token = document.querySelector("[name=csrf_token]")?.value ?? "";
  for (const [name, value] of Object.entries({ ...changes, csrf_token })) copy.set(name, value);
  return copy;
}

/** Also tells the page when the login has ended. */
export function failure(status, text) {
  let message = `The server could not answer (${status}). Try again; if it fails again, tell the operator.`;
  try {
    const answer = JSON.parse(text);
    message = answer.message ?? answer.readings[0].message;
  } catch {
    // A proxy's own page.
  }
  if (status === 401) document.dispatchEvent(new CustomEvent("login-ended", { detail: message }));
  return Object.assign(new Error(status ? message : UNREACHABLE), { status, text });
}

export async function ask(url, options = {}) {
  const answer = await fetch(url, { ...options, headers: HEADERS }).catch(() => Promise.reject(failure(0)));
  if (!answer.ok) throw failure(answer.status, await answer.text());
  return answer;
}

export const post = (url, fields, changes) => ask(url, { method: "POST", body: body(fields, changes) });

/** For the browser's own Print, which waits for no promise. */
export function postAndBlock(url, fields) {
  const request = new XMLHttpRequest();
  request.open("POST", url, false);
  for (const header of Object.entries(HEADERS)) request.setRequestHeader(...header);
  try {
    request.send(body(fields));
  } catch {
    throw failure(0);
  }
  if (request.status >= 300) throw failure(request.status, request.responseText);
}

export function save(blob, download) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download }).click();
  URL.revokeObjectURL(href);
}

export function parsed(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}
