// A grid of cards under keyboard control. A judgment shows at once, and is sent in its turn.

import { follow } from "./learning.js";
import { outbox, post, sent } from "./outbox.js";
import { fetchPage, toast } from "./requests.js";

const BATCH = 24;
const $ = (id) => document.getElementById(id);
const grid = document.querySelector(".grid:has([data-image])");
const cards = () => [...grid.children];
const unanswered = () => cards().filter((card) => !card.dataset.verdict);
// The answers given here that stand, oldest first. `place` is the card's, and one press makes one `turn`.
let given = [];
let current = grid?.firstElementChild;
// After an answer on the last card there is nowhere to go, and the next key must not answer it again.
let pastTheEnd = false;
let refilling = Promise.resolve();
let refillWaits = false;

function moveTo(card) {
  if (!card) return;
  current.tabIndex = -1;
  current = card;
  pastTheEnd = false;
  card.tabIndex = 0;
  card.focus({ preventScroll: true });
  card.scrollIntoView({ block: "nearest" });
  if (grid.children.length - cards().indexOf(card) <= BATCH / 2) refillSoon();
}

function moveBy(places, rows = 0) {
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  moveTo(grid.children[cards().indexOf(current) + places + rows * columns] ?? current);
}

const lastAnswer = (card) => given.findLast(({ place }) => grid.children[place] === card);

// A card shows the last answer given here, or else the one that the reviewer gave on an earlier visit.
function show(card) {
  const last = lastAnswer(card);
  const verdict = last ? (last.relevant ? "yes" : "no") : card.dataset.earlier;
  if (verdict) card.dataset.verdict = verdict;
  else delete card.dataset.verdict;
  for (const button of card.querySelectorAll("[data-relevant]")) button.ariaPressed = String(button.className === verdict);
  card.querySelector("[data-correction]")?.setAttribute("aria-pressed", Boolean(last?.correction));
  if (!$("undo")) return;
  $("accepted").value = grid.querySelectorAll("[data-verdict=yes]").length;
  $("rejected").value = grid.querySelectorAll("[data-verdict=no]").length;
  $("undo").disabled = !given.length;
  if (!verdict) $("end").hidden = true;
}

// A correction is a yes to another value of the field, which is also a no to the card's own.
function give(answered, relevant, correction) {
  if (!answered[0]?.dataset.tag) return;
  const turn = (given.at(-1)?.turn ?? 0) + 1;
  for (const card of answered) {
    const { image, tag, verdict } = card.dataset;
    if (!correction && !lastAnswer(card)?.correction && verdict === (relevant ? "yes" : "no")) continue;
    const letter = post({ tag, answer: correction ? { image, tag: correction, relevant: true } : { image, tag, relevant } });
    given.push({ place: cards().indexOf(card), turn, letter, relevant, correction });
    show(card);
  }
  const next = answered.at(-1).nextElementSibling;
  moveTo(next ?? answered.at(-1));
  pastTheEnd = !next;
}

function correct(card) {
  const correction = card.querySelector("[data-correction]")?.dataset.correction;
  if (correction && !lastAnswer(card)?.correction) give([card], false, correction);
}

function undo(undone) {
  given = given.filter((answer) => !undone.includes(answer));
  for (const { place, letter } of undone) {
    post({ tag: grid.children[place].dataset.tag, undoes: letter });
    show(grid.children[place]);
  }
  moveTo(grid.children[undone[0]?.place]);
}

const undoLastTurn = () => undo(given.filter(({ turn }) => turn === given.at(-1).turn));

function withdraw(card) {
  if (lastAnswer(card)) return undo([lastAnswer(card)]);
  const { image, tag } = card.dataset;
  post({ tag, pair: { image, tag } });
  delete card.dataset.earlier;
  show(card);
}

function isOnScreen(card) {
  const { top, bottom } = card.getBoundingClientRect();
  return top >= 0 && bottom <= innerHeight;
}

function refillSoon() {
  if (!grid.dataset.source || refillWaits) return;
  refillWaits = true;
  refilling = refilling.then(sent).then(refill).catch((error) => toast(error.message, true));
}

// The queue is asked again rather than paged, so that its next questions come from the newest model.
async function refill() {
  refillWaits = false;
  const pair = ({ dataset }) => JSON.stringify([dataset.image, dataset.tag]);
  const page = await fetchPage(`${grid.dataset.source}&limit=${Math.min(BATCH + unanswered().length, 1000)}`);
  if (!page.getElementById("queue")) return sent() ? refillSoon() : location.reload(); // an audit has its result
  const shown = new Set(cards().map(pair));
  const fresh = [...page.querySelectorAll("#queue .card")].filter((card) => !shown.has(pair(card))).slice(0, BATCH);
  for (const card of fresh) card.tabIndex = -1;
  grid.append(...fresh);
  for (const id of ["end", "progress"]) $(id)?.replaceChildren(...(page.getElementById(id)?.childNodes ?? []));
  $("end").hidden = unanswered().length > 0;
  if (pastTheEnd) moveTo(fresh[0]);
}

// Going to an image and back finds the cards, the answers and the place as they were.
function rememberPlace() {
  const visit = `cards of ${location.href}`;
  const [{ type }] = performance.getEntriesByType("navigation");
  if (type === "back_forward" && sessionStorage[visit]) {
    const left = JSON.parse(sessionStorage[visit]);
    grid.innerHTML = left.cards;
    given = left.given;
    moveTo(grid.children[left.place]);
    pastTheEnd = left.pastTheEnd;
  }
  addEventListener("pagehide", () => {
    for (const key of Object.keys(sessionStorage)) if (key.startsWith("cards of ")) sessionStorage.removeItem(key);
    sessionStorage[visit] = JSON.stringify({ cards: grid.innerHTML, given, place: cards().indexOf(current), pastTheEnd });
  });
}

const KEYS = {
  y: () => pastTheEnd || give([current], true),
  n: () => pastTheEnd || give([current], false),
  c: () => pastTheEnd || correct(current),
  u: undoLastTurn,
  x: () => current.querySelector(".pick")?.click(),
  arrowleft: () => moveBy(pastTheEnd ? 0 : -1),
  arrowright: () => moveBy(1),
  arrowup: () => moveBy(0, -1),
  arrowdown: () => moveBy(0, 1),
  enter: () => current.querySelector(".photo").click(),
};

export function judge() {
  if (!grid) return;
  document.addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    const inGrid = grid.contains(event.target);
    // In a queue the current card is always marked, so keys act on it from anywhere but a text field.
    const listening = inGrid || (grid.dataset.source && key !== "enter" && !event.target.matches("input"));
    if (!listening || !KEYS[key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (!event.repeat || key.startsWith("arrow")) KEYS[key]();
  });
  grid.addEventListener("click", ({ target }) => {
    const card = target.closest(".card");
    const button = target.closest("[data-relevant], [data-correction]");
    if (button?.ariaPressed === "true") withdraw(card);
    else if (button?.dataset.correction) correct(card);
    else if (button) give([card], button.dataset.relevant === "true");
    else if (!target.closest("a")) moveTo(card);
  });
  $("undo")?.addEventListener("click", undoLastTurn);
  for (const button of document.querySelectorAll("[data-all]")) {
    button.addEventListener("click", () => give(unanswered().filter(isOnScreen), button.dataset.all === "true"));
  }
  outbox.addEventListener("delivered", ({ detail }) => follow(detail.tag));
  outbox.addEventListener("refused", ({ detail }) => {
    given = given.filter(({ letter }) => letter !== detail.number);
    cards().forEach(show);
  });
  if (grid.dataset.source) {
    current.focus({ preventScroll: true });
    rememberPlace();
    addEventListener("scrollend", () => $("end").hidden && grid.getBoundingClientRect().bottom < innerHeight && refillSoon());
  }
  cards().forEach(show);
}
