// Small requests beside the reading's own.

const HEADERS = { "X-Requested-With": "fetch" };
const UNREACHABLE = "The server cannot be reached. Try again.";

function withToken(body = new FormData()) {
  body.set("csrf_token", document.querySelector("[name=csrf_token]")?.value ?? "");
  return body;
}

export function post(url, body) {
  return fetch(url, { method: "POST", body: withToken(body), headers: HEADERS });
}

/** Tell the history of something. Resolves with why it took no note, or with "". */
export async function tell(url, fields = {}) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.set(name, value);
  try {
    const answer = await post(url, body);
    return answer.ok ? "" : (await answer.json()).message;
  } catch {
    return UNREACHABLE;
  }
}

/** The same for the browser's own Print, which waits for no promise. */
export function tellAndBlock(url) {
  const request = new XMLHttpRequest();
  request.open("POST", url, false);
  for (const header of Object.entries(HEADERS)) request.setRequestHeader(...header);
  try {
    request.send(withToken());
    return request.status === 204 ? "" : JSON.parse(request.responseText).message;
  } catch {
    return UNREACHABLE;
  }
}

export function save(blob, download) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download }).click();
  URL.revokeObjectURL(href);
}
