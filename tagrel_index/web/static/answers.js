// Answering cards, and undoing that. A card shows its answer at once, and the server is told in the background.

import { cardOf, cursor, grid, moveTo, show, unanswered } from "./cards.js";
import { post } from "./outbox.js";
import { sync } from "./syncing.js";

const $ = (id) => document.getElementById(id);

// What Undo can take back, oldest first. Each turn has the presses that one key or click made, and for each what its
// card showed before.
export const turns = [];

const answerOn = ({ dataset }) => ({ relevant: { yes: true, no: false }[dataset.verdict], instead: dataset.instead });

export function showTally() {
  if (!$("undo")) return;
  $("accepted").value = grid.querySelectorAll("[data-verdict=yes]").length;
  $("rejected").value = grid.querySelectorAll("[data-verdict=no]").length;
  $("undo").disabled = !turns.length;
}

// `answer` has `relevant`, and perhaps a `box` or the value that the image has `instead`. An empty one withdraws.
// An answer `byPointer` never scrolls the page, so that a second press on the same spot takes it back.
export function give(answered, answer, { byPointer } = {}) {
  if (!answered[0]?.dataset.tag) return;
  const turn = [];
  for (const card of answered) {
    const before = answerOn(card);
    const isRepeat = !answer.box && answer.relevant === before.relevant && answer.instead === before.instead;
    if (isRepeat || card.inert) continue;
    turn.push({ press: post({ image: card.dataset.image, tag: card.dataset.tag, ...answer }), before });
    show(card, answer);
  }
  if (turn.length) turns.push(turn);
  showTally();
  sync();
  const last = answered.at(-1);
  if (answer.relevant === undefined) return moveTo(last, null);
  // After a whole screen, the next card goes to the top, which brings up a new screen.
  const next = unanswered().find((card) => last.compareDocumentPosition(card) & Node.DOCUMENT_POSITION_FOLLOWING);
  moveTo(next ?? last, byPointer ? null : next && answered.length > 1 ? "start" : "nearest");
  cursor.pastTheEnd = !next;
}

export function undoLastTurn() {
  const turn = turns.pop() ?? [];
  for (const { press, before } of turn) {
    post({ image: press.image, tag: press.tag, undoes: press.id });
    if (cardOf(press)) show(cardOf(press), before);
  }
  showTally();
  sync();
  if (turn.length) moveTo(cardOf(turn[0].press));
}
