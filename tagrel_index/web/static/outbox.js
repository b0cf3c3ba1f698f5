// Answers on their way to the server. They go in order, outlast a reload, and are sent again until they arrive.
// The server stores a repeated answer once, so a lost response does no harm.

import { api, toast } from "./requests.js";

const TIMEOUT = 15_000;
const LONGEST_PAUSE = 5000;
const reviewer = document.body.dataset.reviewer;
const store = `outbox of ${reviewer}`;
// A letter saves an answer, undoes an earlier letter, or withdraws all of the reviewer's answers on a pair.
const box = JSON.parse(sessionStorage[store] ?? '{"letters": [], "ids": {}, "count": 0}');
const keep = () => (sessionStorage[store] = JSON.stringify(box));
let sending = null;

// It announces each letter as "delivered", or as "refused" when the server will never take it.
export const outbox = new EventTarget();
export const sent = () => sending;

export function post(letter) {
  box.letters.push({ ...letter, number: ++box.count });
  keep();
  sending ??= sendAll();
  return box.count;
}

async function deliver({ number, answer, undoes, pair }) {
  const request = (method, path, body) => api(method, `/api/v1/judgments${path}`, body, AbortSignal.timeout(TIMEOUT));
  if (answer) {
    [box.ids[number]] = (await request("POST", "", { ...answer, reviewer })).ids;
  } else if (pair || box.ids[undoes]) {
    await request("DELETE", pair ? `?${new URLSearchParams({ ...pair, reviewer })}` : `/${box.ids[undoes]}`).catch((error) => {
      if (error.status !== 404) throw error; // it is gone already
    });
  }
}

function showWaiting(cause) {
  const count = box.letters.length;
  const textContent = `${count} ${count === 1 ? "answer is" : "answers are"} not saved yet. ${cause} This tab keeps trying.`;
  Object.assign(document.getElementById("unsaved"), { hidden: !cause, textContent });
}

async function sendAll() {
  for (let pause = 500; box.letters.length; ) {
    const [letter] = box.letters;
    let outcome = "delivered";
    try {
      await deliver(letter);
    } catch (error) {
      if (!error.status || [401, 429].includes(error.status) || error.status > 500) {
        showWaiting(error.message);
        await new Promise((resume) => setTimeout(resume, (pause = Math.min(2 * pause, LONGEST_PAUSE))));
        continue;
      }
      outcome = "refused";
      toast(`${letter.answer ? "Not saved" : "Not undone"}: ${error.message}`, true);
    }
    box.letters.shift();
    keep();
    showWaiting("");
    outbox.dispatchEvent(new CustomEvent(outcome, { detail: letter }));
  }
  sending = null;
}

export function resend() {
  if (box.letters.length) sending ??= sendAll();
  // Another page of tagrel's would go on sending, but a closed tab cannot.
  addEventListener("beforeunload", (event) => !document.getElementById("unsaved").hidden && event.preventDefault());
}
