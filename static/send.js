// Follow the JSON lines that answer a request. XMLHttpRequest, because fetch cannot report an upload's progress.
import { failure } from "./posting.js";

const LOST = "The connection was lost, or a file changed while it was being sent. Press Read to try again.";
const BYTES_A_MILLISECOND = 100_000;

/** Posts `body`, if there is one. Each line goes to `line`, except a failure, which rejects. */
export function send(url, body, { line, sent, signal }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    let taken = 0;
    let look = null;

    function takeLines() {
      const text = request.responseText;
      for (let end; (end = text.indexOf("\n", taken)) >= 0; taken = end + 1) {
        const message = JSON.parse(text.slice(taken, end));
        if ("message" in message) reject(Object.assign(new Error(message.message), message));
        else line(message);
      }
    }

    request.upload.onprogress = (event) => sent?.(event.loaded / event.total);
    request.onprogress = ({ loaded }) => {
      // Each look at responseText copies all of it, so look less often as it grows.
      look ??= setTimeout(() => {
        look = null;
        if (request.status === 200) takeLines();
      }, loaded / BYTES_A_MILLISECOND);
    };
    request.onloadend = () => {
      if (request.status !== 200) return reject(request.status ? failure(request.status, request.responseText) : new Error(LOST));
      takeLines();
      resolve();
    };
    signal?.addEventListener("abort", () => request.abort());
    request.open(body ? "POST" : "GET", url);
    request.setRequestHeader("X-Requested-With", "XMLHttpRequest");
    request.send(body);
  });
}
