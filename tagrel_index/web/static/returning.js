// The browser's Back button finds the cards, the answers, the undo and the place as they were left.

import { forget, given, show } from "./answers.js";
import { cards, cursor, grid, moveTo } from "./cards.js";
import { complain } from "./messages.js";
import { sent } from "./outbox.js";
import { api } from "./requests.js";

const REMEMBERED_PAGES = 5;
const { reviewer } = document.body.dataset;
const store = `pages of ${reviewer}`;
const visits = () => JSON.parse(sessionStorage[store] ?? "[]");

function remember() {
  const visit = { address: location.href, cards: grid.innerHTML, given, place: cards().indexOf(cursor.card), pastTheEnd: cursor.pastTheEnd };
  const others = visits().filter(({ address }) => address !== location.href);
  sessionStorage[store] = JSON.stringify([visit, ...others].slice(0, REMEMBERED_PAGES));
}

// The reviewer may have opened the card's image, and answered or withdrawn there.
async function catchUp(card) {
  const { image, tag } = card.dataset;
  const place = cards().indexOf(card);
  const before = JSON.stringify(given);
  if (!tag || given.some((answer) => answer.place === place && answer.correction)) return;
  await sent();
  const { results } = await api("GET", `/api/v1/judgments?${new URLSearchParams({ image, tag, reviewer, limit: 1 })}`);
  const verdict = results.length ? (results[0].relevant ? "yes" : "no") : undefined;
  // A card of the Disputed queue is unlit on purpose, although the reviewer may have answered it before.
  if (verdict === card.dataset.verdict || JSON.stringify(given) !== before || "disputed" in card.dataset) return;
  forget((answer) => answer.place === place);
  if (verdict) card.dataset.earlier = verdict;
  else delete card.dataset.earlier;
  show(card);
}

export function rememberPlace() {
  const [{ type }] = performance.getEntriesByType("navigation");
  const left = type === "back_forward" && visits().find(({ address }) => address === location.href);
  if (left) {
    grid.innerHTML = left.cards;
    given.push(...left.given);
    moveTo(grid.children[left.place]);
    cursor.pastTheEnd = left.pastTheEnd;
    catchUp(cursor.card).catch(complain);
  }
  addEventListener("pagehide", remember);
  // Some browsers keep the whole page alive while it is left, and then run no script of it again but this.
  addEventListener("pageshow", ({ persisted }) => persisted && catchUp(cursor.card).catch(complain));
}
