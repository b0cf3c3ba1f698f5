// Adding cards to a queue as the reviewer nears its end. The grid's data-source is the address of the queue's page.

import { cards, cursor, grid, moveTo, tab, unanswered } from "./cards.js";
import { complain } from "./messages.js";
import { fetchPage } from "./requests.js";
import { synced } from "./syncing.js";

const BATCH = 24;
const LARGEST_LIMIT = 1000;
const $ = (id) => document.getElementById(id);
let refilling = Promise.resolve();
let refillWaits = false;

// A refill waits until every answer has been sent, or the server would offer the answered cards again.
function refillSoon() {
  if (refillWaits) return;
  refillWaits = true;
  refilling = refilling.then(synced).then(refill).catch(complain);
}

// This asks for the start of the queue again, and not for a next page, so that new cards come from the newest model.
async function refill() {
  refillWaits = false;
  const pair = ({ dataset }) => JSON.stringify([dataset.image, dataset.tag]);
  const limit = Math.min(BATCH + unanswered().length, LARGEST_LIMIT);
  const page = await fetchPage(`${grid.dataset.source}&${new URLSearchParams({ limit, tab })}`);
  // An audit's page has no queue once the audit is over. Reloading shows its result.
  if (!page.getElementById("queue")) return synced() ? refillSoon() : location.reload();
  const shown = new Set(cards().map(pair));
  const fresh = [...page.querySelectorAll("#queue .card")].filter((card) => !shown.has(pair(card))).slice(0, BATCH);
  for (const card of fresh) card.tabIndex = -1;
  grid.append(...fresh);
  for (const id of ["end", "progress"]) $(id)?.replaceChildren(...(page.getElementById(id)?.childNodes ?? []));
  if (cursor.pastTheEnd || !cursor.card.isConnected) moveTo(fresh[0]);
  if (refillWaits) return; // answers were given meanwhile, which may bring more cards
  $("end").hidden = unanswered().length > 0;
  const ahead = cards().slice(cards().indexOf(cursor.card));
  $("skipped").hidden = !unanswered().length || unanswered().some((card) => ahead.includes(card));
}

// Another reviewer or another tab has these cards.
function drop({ detail: { taken } }) {
  if (!taken.length) return;
  for (const card of taken) card.remove();
  if (!cursor.card.isConnected) moveTo(unanswered()[0], null);
  refillSoon();
}

export function keepFilled() {
  const nearsTheEnd = () => grid.children.length - cards().indexOf(cursor.card) <= BATCH / 2;
  grid.addEventListener("moved", () => {
    $("skipped").hidden = true;
    if (unanswered().length) $("end").hidden = true;
    if (nearsTheEnd() || !unanswered().length) refillSoon();
  });
  grid.addEventListener("synced", drop);
  $("skipped").querySelector("button").addEventListener("click", () => moveTo(unanswered()[0]));
  addEventListener("scrollend", () => $("end").hidden && grid.getBoundingClientRect().bottom < innerHeight && refillSoon());
}
