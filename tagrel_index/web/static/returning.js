// The browser's Back button finds the place as it was left, and where cards can be answered also the same cards and
// the undo. What the cards show is then asked of the server.

import { turns } from "./answers.js";
import { cards, cursor, grid, moveTo } from "./cards.js";
import { reviewer } from "./outbox.js";

const REMEMBERED_PAGES = 8;
const MOST_CHARACTERS = 2_000_000;
const store = `pages of ${reviewer}`;
const visits = () => JSON.parse(sessionStorage[store] ?? "[]");
const canBeAnswered = Boolean(grid?.querySelector("[data-tag]"));

function remember() {
  const visit = { address: location.href, scrollY, place: cards().indexOf(cursor.card), pastTheEnd: cursor.pastTheEnd };
  if (canBeAnswered) Object.assign(visit, { cards: grid.innerHTML, turns });
  const others = visits().filter(({ address }) => address !== location.href);
  // The oldest visits make room if the storage is full.
  for (let kept = [visit, ...others].slice(0, REMEMBERED_PAGES); ; kept.pop()) {
    const text = JSON.stringify(kept);
    if (text.length <= MOST_CHARACTERS) return sessionStorage.setItem(store, text);
  }
}

function restore(visit, isBack) {
  if (isBack && canBeAnswered && visit.cards) {
    grid.innerHTML = visit.cards;
    turns.push(...visit.turns);
    moveTo(grid.children[visit.place], null);
    cursor.pastTheEnd = visit.pastTheEnd;
  } else if (!canBeAnswered && visit.scrollY) {
    moveTo(grid.children[visit.place], null); // Or the search box would take the focus, and scroll to the top.
  }
  if (isBack || !canBeAnswered) scrollTo(0, visit.scrollY);
}

export function rememberPlace() {
  // Some browsers keep a whole page alive while it is left. Only cards that can be answered catch up by themselves.
  addEventListener("pageshow", ({ persisted }) => persisted && !canBeAnswered && location.reload());
  if (!grid) return;
  const [{ type }] = performance.getEntriesByType("navigation");
  const visit = type !== "navigate" && visits().find(({ address }) => address === location.href);
  if (visit) restore(visit, type === "back_forward");
  addEventListener("pagehide", remember);
}
