// A button or form with data-call="METHOD ADDRESS" calls the API with data-body and the form's fields.

import { refreshAll } from "./live.js";
import { api, toast } from "./requests.js";

const NEXT_PAGES = {
  tag: ({ tag }) => `/tag?${new URLSearchParams({ name: tag })}`,
  audit: ({ audit_id }) => `/audit?id=${audit_id}`,
  audits: () => "/audits",
};
const underway = new WeakSet();

async function call(element, fields = {}) {
  const { call: request, body, done, then, confirm: question } = element.dataset;
  if (underway.has(element) || (question && !confirm(question))) return;
  underway.add(element);
  try {
    const [method, address] = request.split(" ");
    const answer = await api(method, address, body && { ...JSON.parse(body), ...fields }).catch((error) => {
      if (method !== "DELETE" || error.status !== 404) throw error; // what is gone already needs no deleting
    });
    element.reset?.();
    if (then) return location.assign(NEXT_PAGES[then](answer));
    if (done) toast(done);
    await refreshAll();
  } catch (error) {
    toast(error.message, true);
    if (!error.status) refreshAll(); // it may have been done, and only the response lost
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
    const isGiven = ([name, value]) => value || !("optional" in event.target.elements[name].dataset);
    call(event.target, Object.fromEntries([...new FormData(event.target)].filter(isGiven)));
  });
}
