// A grid of cards under keyboard control. A judgment shows at once, and is sent in its turn.

import { refresh } from "./live.js";
import { api, fetchPage, toast } from "./requests.js";

const BATCH = 24;
const FOLLOWED_TAGS = 3;
const $ = (id) => document.getElementById(id);
const grid = document.querySelector(".grid:has([data-image])");
const history = [];
const panels = new Map();
let current = grid?.firstElementChild;
let sending = Promise.resolve();
let unsent = 0;
let fetching = false;

function inTurn(request) {
  unsent++;
  sending = sending.then(request).finally(() => unsent--);
}

function moveTo(card) {
  if (!card) return;
  current.tabIndex = -1;
  current = card;
  card.tabIndex = 0;
  card.focus({ preventScroll: true });
  card.scrollIntoView({ block: "nearest" });
  if (grid.dataset.source && grid.children.length - [...grid.children].indexOf(card) <= BATCH / 2) fetchMore();
}

function moveBy(cards, rows = 0) {
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  moveTo(grid.children[[...grid.children].indexOf(current) + cards + rows * columns]);
}

// A card shows the last judgment of it that stands.
function show(card) {
  const last = history.findLast((judgment) => judgment.card === card);
  if (last) card.dataset.verdict = last.relevant ? "yes" : "no";
  else delete card.dataset.verdict;
  for (const button of card.querySelectorAll("[data-relevant]")) {
    button.ariaPressed = String(button.dataset.relevant === String(last?.relevant));
  }
  card.querySelector("[data-correction]")?.setAttribute("aria-pressed", Boolean(last?.correction));
  if (!$("undo")) return;
  $("accepted").value = grid.querySelectorAll("[data-verdict=yes]").length;
  $("rejected").value = grid.querySelectorAll("[data-verdict=no]").length;
  $("undo").disabled = !history.length;
}

// A correction is a yes to another value of the field, which is also a no to the card's own.
function give(card, relevant, correction) {
  const { image, tag } = card.dataset;
  if (!tag) return;
  const judgment = { card, relevant, correction };
  history.push(judgment);
  show(card);
  moveTo(card.nextElementSibling ?? card);
  inTurn(async () => {
    try {
      const answer = correction ? { image, tag: correction, relevant: true } : { image, tag, relevant };
      [judgment.id] = (await api("POST", "/api/v1/judgments", answer)).ids;
      follow(tag);
    } catch (error) {
      if (history.includes(judgment)) history.splice(history.indexOf(judgment), 1);
      show(card);
      toast(`Not saved: ${error.message}`, true);
    }
  });
}

function correct(card) {
  const correction = card.querySelector("[data-correction]")?.dataset.correction;
  if (correction) give(card, false, correction);
}

function undo(judgment = history.at(-1)) {
  if (!judgment) return;
  history.splice(history.indexOf(judgment), 1);
  show(judgment.card);
  moveTo(judgment.card);
  inTurn(async () => {
    try {
      if (judgment.id) await api("DELETE", `/api/v1/judgments/${judgment.id}`);
      follow(judgment.card.dataset.tag);
    } catch (error) {
      history.push(judgment);
      show(judgment.card);
      toast(`Not undone: ${error.message}`, true);
    }
  });
}

// Show how the tag's retraining goes. A panel that is busy refreshes itself.
function follow(tag) {
  if (!panels.has(tag)) {
    panels.set(tag, document.createElement("section"));
    panels.get(tag).dataset.live = `/learning?${new URLSearchParams({ tag })}`;
  }
  const panel = panels.get(tag);
  const polling = panel.isConnected && panel.querySelector("[data-busy]");
  $("learning").prepend(panel);
  $("learning").children[FOLLOWED_TAGS]?.remove();
  if (!polling) refresh(panel);
}

// The queue is asked again rather than paged, so that its next questions come from the newest model.
async function fetchMore() {
  if (fetching) return;
  fetching = true;
  const pair = ({ dataset }) => JSON.stringify([dataset.image, dataset.tag]);
  try {
    await sending;
    const limit = Math.min(BATCH + grid.querySelectorAll(".card:not([data-verdict])").length, 1000);
    const page = await fetchPage(`${grid.dataset.source}&limit=${limit}`);
    const shown = new Set([...grid.children].map(pair));
    const fresh = [...page.querySelectorAll("#queue .card")].filter((card) => !shown.has(pair(card))).slice(0, BATCH);
    for (const card of fresh) card.tabIndex = -1;
    grid.append(...fresh);
    $("end").hidden = fresh.length > 0;
    if (current.dataset.verdict && current.nextElementSibling === fresh[0]) moveTo(fresh[0]);
  } catch (error) {
    toast(error.message, true);
  } finally {
    fetching = false;
  }
}

const KEYS = {
  y: () => give(current, true),
  n: () => give(current, false),
  c: () => correct(current),
  u: () => undo(),
  x: () => current.querySelector(".pick")?.click(),
  arrowleft: () => moveBy(-1),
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
    if (button?.ariaPressed === "true") undo(history.findLast((judgment) => judgment.card === card));
    else if (button?.dataset.correction) correct(card);
    else if (button) give(card, button.dataset.relevant === "true");
    else if (!target.closest("a")) moveTo(card);
  });
  $("undo")?.addEventListener("click", () => undo());
  addEventListener("beforeunload", (event) => unsent && event.preventDefault());
  if (grid.dataset.source) {
    current.focus({ preventScroll: true });
    addEventListener("scrollend", () => $("end").hidden && grid.getBoundingClientRect().bottom < innerHeight && fetchMore());
  }
}
