// A button or form with data-call="METHOD ADDRESS" calls the API with data-body and the form's fields.

import { refreshAll } from "./live.js";
import { api, toast } from "./requests.js";

const underway = new WeakSet();

async function call(element, fields = {}) {
  const { call: request, body, done, then, confirm: question } = element.dataset;
  if (underway.has(element) || (question && !confirm(question))) return;
  underway.add(element);
  try {
    const answer = await api(...request.split(" "), body && { ...JSON.parse(body), ...fields });
    element.reset?.();
    if (then === "tag") return location.assign(`/tag?${new URLSearchParams({ name: answer.tag })}`);
    if (done) toast(done);
    await refreshAll();
  } catch (error) {
    toast(error.message, true);
  } finally {
    underway.delete(element);
  }
}

export function act() {
  document.addEventListener("click", ({ target }) => {
    const button = target.closest("button[data-call]");
    if (button) call(button);
  });
  document.addEventListener("submit", (event) => {
    if (!event.target.dataset.call) return;
    event.preventDefault();
    call(event.target, Object.fromEntries(new FormData(event.target)));
  });
}
