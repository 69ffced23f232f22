// Post a form and follow the JSON lines that answer it. XMLHttpRequest, because fetch cannot report an upload's progress.
import { failure } from "./posting.js";

const LOST = "The connection was lost, or a file changed while it was being sent. Press Read to try again.";

/** Resolves with the HTML of the studies' table, which is the last line. */
export function send(url, body, signal, on) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    let taken = 0;
    let loadedThen = 0;

    function takeLines() {
      const text = request.responseText;
      for (let end; (end = text.indexOf("\n", taken)) >= 0; taken = end + 1) {
        const message = JSON.parse(text.slice(taken, end));
        if ("slice" in message) on.slice(message);
        else if ("card" in message) on.card(message.card);
        else if ("table" in message) resolve(message.table);
        else reject(new Error(message.message));
      }
    }

    request.upload.onprogress = (event) => on.sent?.(event.loaded / event.total);
    request.onprogress = ({ loaded }) => {
      // Each look at responseText copies all of it, so look less often as it grows.
      if (request.status !== 200 || loaded < 1.05 * loadedThen) return;
      loadedThen = loaded;
      takeLines();
    };
    request.onloadend = () => {
      if (request.status === 200) takeLines();
      reject(request.status > 200 ? failure(request.status, request.responseText) : new Error(LOST));
    };
    signal?.addEventListener("abort", () => request.abort());
    request.open("POST", url);
    request.send(body);
  });
}
