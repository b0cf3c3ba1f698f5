// The grid of cards on the search, review and audit pages: what each shows, and which of them the keys act on.

import { randomId } from "./outbox.js";
import { sketch } from "./outlines.js";

const JUDGED = ["accepted", "rejected"];

export const grid = document.querySelector(".grid:has([data-image])");
export const cards = () => [...(grid?.children ?? [])];
// The server keeps a queue's cards for one browser tab, unless the user has asked to share other people's.
export const tab = grid?.dataset.source && !new URLSearchParams(location.search).has("shared") ? (sessionStorage.tab ??= randomId()) : "";
export const cardOf = ({ image, tag }) => cards().find(({ dataset }) => dataset.image === image && dataset.tag === tag);
export const unanswered = () => cards().filter((card) => !card.dataset.verdict && !card.inert);

// After an answer on the last open card there is no next one. `pastTheEnd` then keeps the next key from answering it again.
export const cursor = { card: grid?.firstElementChild, pastTheEnd: false };

// A search result says on whose word it was found. Until it is judged, the search knows that better than its state.
function showKind(card, { kind, probability }) {
  const badge = card.querySelector(".caption .badge");
  const before = badge?.classList[1];
  if (!badge || !(JUDGED.includes(kind) || JUDGED.includes(before))) return;
  for (const element of [card, badge]) element.classList.replace(before, kind);
  badge.textContent = kind[0].toUpperCase() + kind.slice(1);
  card.querySelector(".figure").textContent = JUDGED.includes(kind) ? "" : probability;
}

// `state` is what the server has stored, or a press that is on its way there.
export function show(card, state) {
  card.inert = state.kind === "gone";
  if (!card.dataset.tag) return;
  const { relevant, instead, box } = state;
  const verdict = { true: "yes", false: "no" }[relevant];
  for (const [name, value] of Object.entries({ verdict, instead })) {
    if (value) card.dataset[name] = value;
    else delete card.dataset[name];
  }
  for (const button of card.querySelectorAll("[data-relevant]")) button.ariaPressed = String(button.className === verdict);
  for (const button of card.querySelectorAll("[data-correction]")) button.ariaPressed = String(button.dataset.correction === instead);
  // A list that is open belongs to the user.
  for (const list of card.querySelectorAll("select:not(:focus)")) list.value = instead ?? "";
  for (const outlines of card.querySelectorAll(".outlines:not(.drawing)")) sketch(outlines, box);
  if (state.kind && !card.inert) showKind(card, state);
}

// `block` says where to scroll the card to, as in scrollIntoView. With null, the page does not scroll.
export function moveTo(card, block = "nearest") {
  if (!card) return;
  cursor.card.tabIndex = -1;
  Object.assign(cursor, { card, pastTheEnd: false });
  card.tabIndex = 0;
  card.focus({ preventScroll: true });
  if (block) card.scrollIntoView({ block });
  grid.dispatchEvent(new Event("moved"));
}

export function moveBy(places, rows = 0) {
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  moveTo(grid.children[cards().indexOf(cursor.card) + places + rows * columns] ?? cursor.card);
}

// Whether the user can see the card's picture and its tag. A bar that floats over the page may be covering them.
export function isOnScreen(card) {
  const photo = card.querySelector(".photo").getBoundingClientRect();
  const tag = card.querySelector(".tag").getBoundingClientRect();
  const shows = (y) => card.contains(document.elementFromPoint(photo.left + photo.width / 2, y));
  return shows(photo.top + photo.height / 10) && shows(tag.bottom - 2);
}
