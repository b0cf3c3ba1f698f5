// How a page learns what is stored. One request hands in the presses that wait, and returns the state of every card.
// It is made when the page appears, whenever the user returns to it, and after each press.

import { cardOf, cards, grid, show, tab } from "./cards.js";
import { follow } from "./learning.js";
import { refreshAll } from "./live.js";
import { complain } from "./messages.js";
import { remove, reviewer, showWaiting, waiting } from "./outbox.js";
import { api, mayPass } from "./requests.js";

const TIMEOUT = 30_000;
const LONGEST_PAUSE = 5000;
const PRESSES_PER_REQUEST = 100; // A page that is closing may send only 64 kB.
let syncing = null;
let isDue = false;

const nextPresses = () => waiting().slice(0, PRESSES_PER_REQUEST);

async function exchange(presses) {
  const asked = cards();
  const body = { reviewer, tab, presses, cards: asked.map(({ dataset }) => [dataset.image, dataset.tag ?? null]) };
  const { lost, cards: states } = await api("POST", "/cards", body, AbortSignal.timeout(TIMEOUT));
  remove(presses);
  if (lost.length) complain({ message: `Not saved. There is no image “${lost[0]}”. It may have been deleted.` });
  // A newer press has made these states stale, and the next request brings its own.
  if (waiting().length) isDue = true;
  else asked.forEach((card, place) => show(card, states[place]));
  // Cards go only while the reviewer is not answering, or a key could hit one that has just slid into place.
  const taken = isDue ? [] : asked.filter((_, place) => states[place].taken);
  grid?.dispatchEvent(new CustomEvent("synced", { detail: { taken } }));
  new Set(presses.map(({ tag }) => tag)).forEach(follow);
  if (presses.length && !grid) refreshAll(); // This page may have been made before the presses arrived.
}

async function syncWhileDue() {
  for (let pause = 250, most = PRESSES_PER_REQUEST; isDue; ) {
    isDue = false;
    const presses = nextPresses().slice(0, most);
    try {
      await exchange(presses);
      showWaiting(null);
    } catch (error) {
      isDue ||= presses.length > 0;
      if (mayPass(error)) {
        showWaiting(error);
        if (isDue) await new Promise((resume) => setTimeout(resume, (pause = Math.min(2 * pause, LONGEST_PAUSE))));
      } else if (presses.length > 1) {
        most = 1; // Only the press that the server refuses is given up.
      } else {
        remove(presses);
        showWaiting(null);
        complain(presses.length ? { message: `Not saved. ${error.message}`, link: error.link } : error);
      }
    }
  }
  syncing = null;
}

// Returns a promise that is kept once no press waits, and the cards show what is stored.
export function sync() {
  isDue = true;
  return (syncing ??= syncWhileDue());
}

export const synced = () => syncing;

// Unlike a request, a beacon is still sent when its page has gone.
function sendOnLeaving() {
  const presses = nextPresses();
  if (!presses.length && !tab) return;
  const body = JSON.stringify({ reviewer, tab, presses, leaving: true });
  navigator.sendBeacon("/cards", new Blob([body], { type: "application/json" }));
}

// Signing out ends the session that the presses need. If they cannot be sent, they wait for the next sign-in.
async function signOut(event) {
  event.preventDefault();
  const presses = waiting();
  if (presses.length) await api("POST", "/cards", { reviewer, presses }, AbortSignal.timeout(TIMEOUT)).then(() => remove(presses), complain);
  event.target.submit();
}

export function keepInSync() {
  const syncIfNeeded = () => (grid || waiting().length) && sync();
  for (const press of waiting()) if (cardOf(press) && !press.undoes) show(cardOf(press), press);
  syncIfNeeded();
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) return;
    syncIfNeeded();
    refreshAll();
  });
  addEventListener("pagehide", sendOnLeaving);
  document.querySelector("[action='/sign-out']")?.addEventListener("submit", signOut);
}
