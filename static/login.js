// Follows the login: counts real use, warns before its end, and then takes the page off the screen until the same
// person has logged in again. The server has the last word, since another tab may have used or ended the login.
import { ask, post } from "./posting.js";
import { attempt } from "./problems.js";

const LONGEST_WARNING_S = 120;
const LONGEST_PAUSE_S = 30;
const template = document.getElementById("login");
const { account, state: url, home } = template.dataset;
const [warning, gate] = template.content.cloneNode(true).children;
const page = document.querySelector("main");
const tabs = new BroadcastChannel("login");
const seconds = () => Date.now() / 1000;

let ends = Infinity;
let idle = Infinity;
let asked = 0;
let used = false;
let scrolled = 0;

async function check(atWork = false) {
  asked = seconds();
  try {
    take(await (await (atWork ? post(url) : ask(url))).json());
  } catch {
    // A refusal has come as "login-ended". Without an answer, the end that we know of holds.
    if (seconds() >= ends) lock("Your login has ended.");
  }
}

function take(state) {
  if (state.account !== account) {
    lock("Someone else has logged in.");
    return location.replace(home);
  }
  for (const field of document.getElementsByName("csrf_token")) field.value = state.csrf;
  [ends, idle] = [seconds() + state.seconds, state.idle];
  if (ending()) document.body.append(warning);
  else warning.remove();
  if (!gate.isConnected) return;
  gate.querySelector("form").reset();
  gate.replaceWith(page);
  scrollTo({ top: scrolled, behavior: "instant" });
  document.dispatchEvent(new Event("login-resumed"));
  page.querySelector(".problem")?.scrollIntoView({ block: "nearest" });
}

const ending = () => ends - seconds() <= Math.min(LONGEST_WARNING_S, idle / 3);

function lock(why) {
  if (gate.isConnected) return;
  scrolled = scrollY;
  warning.remove();
  gate.querySelector(".alert span").textContent = why;
  page.replaceWith(gate);
  gate.querySelector("[type=password]").focus();
}

function tick() {
  const pause = seconds() - asked;
  if (gate.isConnected || pause < 1) return;
  if (used && (warning.isConnected || pause >= Math.min(LONGEST_PAUSE_S, idle / 4))) {
    used = false;
    check(true);
  } else if (seconds() >= ends || (ending() && pause >= 5)) check();
}

gate.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  attempt(form, form, async () => {
    take(await (await post(form.action, new FormData(form))).json());
    tabs.postMessage("changed");
  });
});
for (const kind of ["pointerdown", "pointermove", "wheel", "keydown"]) {
  addEventListener(kind, () => (used = !gate.isConnected), { capture: true, passive: true });
}
document.addEventListener("login-ended", (event) => lock(event.detail));
document.addEventListener("visibilitychange", () => document.hidden || check());
addEventListener("pageshow", () => check().then(() => tabs.postMessage("changed")));
addEventListener("pagehide", () => tabs.postMessage("changed"));
tabs.addEventListener("message", () => check());
setInterval(tick, 1000);
