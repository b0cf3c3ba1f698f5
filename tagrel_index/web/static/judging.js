// The keys and buttons of a grid of cards.

import { give, showTally, undoLastTurn } from "./answers.js";
import { cards, cursor, grid, isOnScreen, moveBy, moveTo, unanswered } from "./cards.js";
import { counted, tell } from "./messages.js";
import { keepFilled } from "./refilling.js";

const screenButtons = [...document.querySelectorAll("[data-all]")];
const onScreen = () => unanswered().filter(isOnScreen);

function answerScreen(relevant) {
  const answered = onScreen();
  if (!answered.length) return tell("No unanswered card is in full view");
  give(answered, { relevant });
  tell(`${relevant ? "Accepted" : "Rejected"} ${counted(answered.length, "card")}. Undo takes that back.`);
}

function answerByKey(relevant, { shiftKey }) {
  if (shiftKey && screenButtons.length) answerScreen(relevant);
  else if (!cursor.pastTheEnd) give([cursor.card], { relevant });
}

function correct(card, options) {
  const instead = card.querySelector("[data-correction]")?.dataset.correction;
  if (instead) give([card], { relevant: false, instead }, options);
}

function openValues(list) {
  list?.focus();
  list?.showPicker?.();
}

function onValueChosen(list) {
  give([list.closest(".card")], list.value ? { relevant: false, instead: list.value } : {}, { byPointer: true });
}

const KEYS = {
  y: (event) => answerByKey(true, event),
  n: (event) => answerByKey(false, event),
  c: () => cursor.pastTheEnd || correct(cursor.card),
  v: () => cursor.pastTheEnd || openValues(cursor.card.querySelector("select")),
  u: undoLastTurn,
  x: () => cursor.card.querySelector(".pick")?.click(),
  arrowleft: () => moveBy(cursor.pastTheEnd ? 0 : -1),
  arrowright: () => moveBy(1),
  arrowup: () => moveBy(0, -1),
  arrowdown: () => moveBy(0, 1),
  enter: () => cursor.card.querySelector(".photo").click(),
};

function onKey(event) {
  const key = event.key.toLowerCase();
  // A queue always outlines its current card, so its keys work from anywhere but a text field. Enter belongs to
  // whichever link or button has the focus.
  const listening = grid.contains(event.target) || (grid.dataset.source && key !== "enter" && !event.target.matches("input"));
  if (!listening || event.target.matches("select") || !KEYS[key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("arrow")) KEYS[key](event);
}

function onClick({ target }) {
  const card = target.closest(".card");
  const button = target.closest("[data-relevant], [data-correction]");
  if (button?.ariaPressed === "true") give([card], {}, { byPointer: true });
  else if (button?.dataset.correction) correct(card, { byPointer: true });
  else if (button) give([card], { relevant: button.dataset.relevant === "true" }, { byPointer: true });
  else if (!target.closest("select")) moveTo(card, null);
}

// While the pointer or the focus is on one of these buttons, the cards that it would answer are outlined.
function attachScreenButton(button) {
  const outline = (marked) => cards().forEach((card) => card.classList.toggle("included", marked.includes(card)));
  for (const name of ["mouseenter", "focus"]) button.addEventListener(name, () => outline(onScreen()));
  for (const name of ["mouseleave", "blur", "click"]) button.addEventListener(name, () => outline([]));
  button.addEventListener("click", () => answerScreen(button.dataset.all === "true"));
}

export function judge() {
  if (!grid) return;
  document.addEventListener("keydown", onKey);
  grid.addEventListener("click", onClick);
  document.getElementById("undo")?.addEventListener("click", undoLastTurn);
  screenButtons.forEach(attachScreenButton);
  grid.addEventListener("change", ({ target }) => target.matches("select") && onValueChosen(target));
  grid.addEventListener("synced", showTally);
  if (grid.dataset.source) {
    cursor.card.focus({ preventScroll: true });
    // On a phone, a long heading leaves the first cards' buttons behind the bar. A place that Back has restored stays.
    if (!scrollY && cursor.card === grid.firstElementChild) cursor.card.scrollIntoView({ block: "nearest" });
    keepFilled();
  }
}
