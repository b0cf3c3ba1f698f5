// The grid of cards on the search, review and audit pages, and which of its cards the keys act on.

export const grid = document.querySelector(".grid:has([data-image])");
export const cards = () => [...grid.children];
export const unanswered = () => cards().filter((card) => !card.dataset.verdict && !card.inert);

// After an answer on the last card there is no next one. `pastTheEnd` then keeps the next key from answering it again.
export const cursor = { card: grid?.firstElementChild, pastTheEnd: false };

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
