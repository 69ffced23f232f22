// Keeps a card's line about its DICOM results up to date while they are on their way to the PACS.
import { ask, parsed } from "./posting.js";

const EVERY_MS = { sending: 1000, failing: 5000, waiting: 15000 };

export function followDelivery(card) {
  let timer;
  const state = (root) => root.querySelector("[data-delivery]");

  function later() {
    clearTimeout(timer);
    const pause = EVERY_MS[state(card)?.dataset.delivery];
    if (pause) timer = setTimeout(() => (card.isConnected && !card.hidden ? refresh() : later()), pause);
  }

  async function refresh() {
    try {
      const fresh = parsed(await (await ask(`${card.dataset.entry}/delivery`)).text());
      if (state(fresh)?.textContent !== state(card).textContent) card.querySelector(".delivery").replaceWith(fresh);
    } catch {
      // The line stays as it was last known.
    }
    later();
  }

  card.addEventListener("done", refresh);
  later();
}
