// Making a part of the page match a fresh copy of it. Replacing it would lose the focus, typed text and open details.
//
// A list marked data-steady has rows with buttons, and each row has an id. Once such a button is pressed, the rows are
// held in place, so that a second press on the same spot cannot hit another row. While they are held, a row that the
// server has dropped stays there, greyed out, and a new row joins at the end.

const OWN_ATTRIBUTES = ["open", "style", "viewBox"]; // The user or a script sets these, so the server's copy never has them.
let pressedRow = null;

// Holds the rows if the element is in one, and otherwise lets them take the server's order again.
export function holdRows(element) {
  pressedRow = element?.closest("[data-steady] > *") ?? null;
  const rows = [...document.querySelectorAll("[data-steady] > *")];
  const heights = rows.map((row) => (pressedRow ? `${row.getBoundingClientRect().height}px` : ""));
  rows.forEach((row, place) => (row.style.minHeight = heights[place]));
}

// Closing a row's details is meant to make it shorter. This event does not bubble, so it is caught on its way down.
document.addEventListener("toggle", ({ target }) => target.closest("[data-steady] > *")?.style.removeProperty("min-height"), true);

export function patchRegion(old, fresh) {
  const focused = document.activeElement;
  const top = pressedRow?.getBoundingClientRect().top;
  patch(old, fresh);
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
  // If something above the list has grown or shrunk, scroll by as much.
  if (pressedRow?.isConnected) scrollBy(0, pressedRow.getBoundingClientRect().top - top);
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches(".completing, [data-own]")) return; // A script has added to it, or keeps its state there.
  for (const { name } of [...old.attributes]) if (!OWN_ATTRIBUTES.includes(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (pressedRow && old.matches("[data-steady]")) patchHeldRows(old, fresh);
  else patchChildren(old, fresh);
}

function patchChildren(old, fresh) {
  const unused = [...old.childNodes];
  [...fresh.childNodes].forEach((child, place) => {
    const found = unused.findIndex((node) => node.nodeName === child.nodeName && node.id === child.id);
    const node = found < 0 ? child : unused.splice(found, 1)[0];
    if (node !== child) patch(node, child);
    if (old.childNodes[place] !== node) old.insertBefore(node, old.childNodes[place] ?? null);
  });
  for (const node of unused) if (!node.matches?.(".sketch")) node.remove(); // That is a box which is being drawn.
}

function patchHeldRows(old, fresh) {
  const freshRows = new Map([...fresh.children].map((row) => [row.id, row]));
  for (const row of old.children) {
    if (freshRows.has(row.id)) patch(row, freshRows.get(row.id));
    else row.inert = true;
    freshRows.delete(row.id);
  }
  old.append(...freshRows.values());
}
