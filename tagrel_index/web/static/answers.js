// Answering cards, and taking answers back. A card shows its answer at once, and the outbox sends it in the background.

import { cards, cursor, grid, moveTo } from "./cards.js";
import { post } from "./outbox.js";
import { sketch } from "./outlines.js";

const $ = (id) => document.getElementById(id);

// The answers given on this page that have not been undone, oldest first. In each, `place` is the card's index and
// `letter` is its number in the outbox. Answers that one press gave have the same `turn`, and are undone together.
export const given = [];

const lastAnswer = (card) => given.findLast(({ place }) => grid.children[place] === card);
const drawnBox = (card) => given.findLast(({ place, box, relevant }) => grid.children[place] === card && (box || !relevant))?.box;

export function forget(isForgotten) {
  given.splice(0, given.length, ...given.filter((answer) => !isForgotten(answer)));
}

// A card shows the last answer given on this page. Without one, it shows the reviewer's answer from an earlier visit.
export function show(card) {
  const last = lastAnswer(card);
  const verdict = last ? (last.relevant ? "yes" : "no") : card.dataset.earlier;
  if (verdict) card.dataset.verdict = verdict;
  else delete card.dataset.verdict;
  for (const button of card.querySelectorAll("[data-relevant]")) button.ariaPressed = String(button.className === verdict);
  card.querySelector("[data-correction]")?.setAttribute("aria-pressed", Boolean(last?.correction));
  if (card.querySelector(".outlines")) sketch(card.querySelector(".outlines"), drawnBox(card));
  if (!$("undo")) return;
  $("accepted").value = grid.querySelectorAll("[data-verdict=yes]").length;
  $("rejected").value = grid.querySelectorAll("[data-verdict=no]").length;
  $("undo").disabled = !given.length;
  if (!verdict && !card.inert) $("end").hidden = true;
}

// A correction is sent as a yes to another value of the field. The server takes that as a no to the card's own tag.
// An answer `byPointer` never scrolls the page, so that a second press on the same spot takes it back.
export function give(answered, relevant, { correction, box, byPointer } = {}) {
  if (!answered[0]?.dataset.tag) return;
  const turn = (given.at(-1)?.turn ?? 0) + 1;
  for (const card of answered) {
    const { image, tag, verdict } = card.dataset;
    const isRepeat = !box && !correction && !lastAnswer(card)?.correction && verdict === (relevant ? "yes" : "no");
    if (isRepeat || card.inert) continue;
    const letter = post({ tag, answer: correction ? { image, tag: correction, relevant: true } : { image, tag, relevant, box } });
    given.push({ place: cards().indexOf(card), turn, letter, relevant, correction, box });
    show(card);
  }
  // After a whole screen, the next card goes to the top, which brings up a new screen.
  const next = answered.at(-1).nextElementSibling;
  const block = next && answered.length > 1 ? "start" : "nearest";
  moveTo(next ?? answered.at(-1), byPointer ? null : block);
  cursor.pastTheEnd = !next;
}

export function correct(card, byPointer) {
  const correction = card.querySelector("[data-correction]")?.dataset.correction;
  if (correction && !lastAnswer(card)?.correction) give([card], false, { correction, byPointer });
}

function undo(undone, block) {
  forget((answer) => undone.includes(answer));
  for (const { place, letter } of undone) {
    post({ tag: grid.children[place].dataset.tag, undoes: letter });
    show(grid.children[place]);
  }
  moveTo(grid.children[undone[0]?.place], block);
}

export const undoLastTurn = () => undo(given.filter(({ turn }) => turn === given.at(-1).turn), "nearest");

export function withdraw(card) {
  if (lastAnswer(card)) return undo([lastAnswer(card)], null);
  const { image, tag } = card.dataset;
  post({ tag, pair: { image, tag } });
  delete card.dataset.earlier;
  show(card);
}
