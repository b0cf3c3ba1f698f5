// Answers on their way to the server. They go in order, outlast a reload, and are sent again until they arrive.
// The server stores a repeated answer once, so a lost response does no harm.

import { anchor, complain } from "./messages.js";
import { api, mayPass } from "./requests.js";

const TIMEOUT = 15_000;
const LONGEST_PAUSE = 5000;
const reviewer = document.body.dataset.reviewer;
const store = `outbox of ${reviewer}`;
// Each request that waits is a letter, with a `number`. It saves an `answer`, `undoes` the letter of another number, or
// withdraws all of the reviewer's answers on a `pair`. `ids` has the judgment that each delivered answer became.
const box = JSON.parse(sessionStorage[store] ?? '{"letters": [], "ids": {}, "count": 0}');
const keep = () => (sessionStorage[store] = JSON.stringify(box));
let sending = null;

// This fires "delivered" for each letter that has arrived, and "refused" for one that the server will never take.
export const outbox = new EventTarget();
// A promise that is kept once the outbox is empty, or null if it is empty now.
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
      if (error.status !== 404) throw error; // The answer has been deleted already.
    });
  }
}

function showWaiting(error) {
  const notice = document.getElementById("unsaved");
  notice.hidden = !error;
  if (!error) return;
  const count = box.letters.length;
  notice.textContent = `${count} ${count === 1 ? "answer is" : "answers are"} not saved yet. ${error.message} This tab keeps trying. `;
  // The link opens a new tab, so that this one goes on trying and keeps its place.
  if (error.link) notice.append(Object.assign(anchor(error.link), { target: "_blank" }));
}

async function sendAll() {
  for (let pause = 500; box.letters.length; ) {
    const [letter] = box.letters;
    let refusal;
    try {
      await deliver(letter);
    } catch (error) {
      if (mayPass(error)) {
        showWaiting(error);
        await new Promise((resume) => setTimeout(resume, (pause = Math.min(2 * pause, LONGEST_PAUSE))));
        continue;
      }
      refusal = error;
      complain({ message: `${letter.answer ? "Not saved" : "Not undone"}. ${error.message}`, link: error.link });
    }
    box.letters.shift();
    keep();
    showWaiting(null);
    outbox.dispatchEvent(new CustomEvent(refusal ? "refused" : "delivered", { detail: { letter, status: refusal?.status } }));
  }
  sending = null;
}

export function resend() {
  if (box.letters.length) sending ??= sendAll();
  // Closing the tab would lose the answers that are stuck, so the browser is told to ask first.
  addEventListener("beforeunload", (event) => !document.getElementById("unsaved").hidden && event.preventDefault());
}
