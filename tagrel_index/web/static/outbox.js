// Presses on their way to the server. They wait in the browser's storage, so they outlast the tab, and any page of
// the same reviewer sends them. The server acts on each once, so sending one again does no harm.

import { anchor } from "./messages.js";

export const { reviewer } = document.body.dataset;
// Each press has an entry of its own, so that two tabs cannot overwrite each other's.
const PREFIX = `press by ${JSON.stringify(reviewer)} `;
let lastTime = 0;

export const randomId = () => crypto.getRandomValues(new Uint32Array(2)).join("-");

// Oldest first.
export const waiting = () =>
  Object.keys(localStorage)
    .filter((name) => name.startsWith(PREFIX))
    .sort()
    .map((name) => JSON.parse(localStorage.getItem(name)))
    .filter(Boolean);

export function post(press) {
  lastTime = Math.max(Date.now(), lastTime + 1);
  const posted = { ...press, id: `${lastTime}-${randomId()}` };
  localStorage.setItem(PREFIX + posted.id, JSON.stringify(posted));
  return posted;
}

export const remove = (presses) => presses.forEach(({ id }) => localStorage.removeItem(PREFIX + id));

export function showWaiting(error) {
  const notice = document.getElementById("unsaved");
  const count = waiting().length;
  notice.hidden = !error || !count;
  if (notice.hidden) return;
  notice.textContent = `${count} ${count === 1 ? "answer is" : "answers are"} not saved yet. ${error.message} This browser keeps trying. `;
  // The link opens a new tab, so that this one goes on trying and keeps its place.
  if (error.link) notice.append(Object.assign(anchor(error.link), { target: "_blank" }));
}
