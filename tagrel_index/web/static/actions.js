// Buttons and forms that call the API. The templates describe each call in these attributes:
//
//   data-call      "METHOD ADDRESS"
//   data-body      the JSON body, to which a form adds its fields
//   data-done      what to say afterwards
//   data-then      which of NEXT_PAGES to open afterwards; without it, the page refreshes in place
//
// questions.js has the attributes that ask the user first.
//
// A form's field may have data-optional, to be left out when it is empty, and data-tags. That is "one" for a field that
// takes one tag, and "many" for one that takes a list and sends a row for each. The keys of its ticked
// data-example boxes are sent as `examples`.

import { refreshAll } from "./live.js";
import { clearMessage, complain, tell } from "./messages.js";
import { splitTags } from "./names.js";
import { holdRows } from "./patching.js";
import { questionFor } from "./questions.js";
import { api, problem } from "./requests.js";

const NEXT_PAGES = {
  tag: ({ tag }) => `/tag?${new URLSearchParams({ name: tag })}`,
  tags: () => "/tags",
  audit: ({ audit_id }) => `/audit?id=${audit_id}`,
  audits: () => "/audits",
  home: () => "/",
};
const underway = new WeakSet();

function bodyOf(element) {
  const body = element.dataset.body && JSON.parse(element.dataset.body);
  const examples = [...element.querySelectorAll("[data-example]")];
  if (examples.length) body.examples = examples.filter(({ checked }) => checked).map(({ dataset }) => dataset.example);
  let list;
  for (const [name, value] of element.matches("form") ? new FormData(element) : []) {
    const { optional, tags } = element.elements[name].dataset;
    if (optional !== undefined && !value.trim()) continue;
    const found = tags ? splitTags(value) : [];
    if (tags === "one" && found.length > 1) {
      throw problem("Give one tag at a time. If the comma is part of its name, put the name in double quotes.", 422);
    }
    if (tags === "many" && found.length > 1) list = { name, found };
    body[name] = found[0] ?? (tags ? "" : value);
  }
  return list ? list.found.map((tag) => ({ ...body, [list.name]: tag })) : body;
}

export async function call(element) {
  const { call: request, done, then } = element.dataset;
  if (underway.has(element)) return;
  underway.add(element);
  clearMessage();
  try {
    const [method, address] = request.split(" ");
    const body = bodyOf(element);
    const asked = await questionFor(element, address, body);
    if (asked && !confirm(asked)) return;
    holdRows(element);
    const answer = await api(method, address, body).catch((error) => {
      if (method !== "DELETE" || error.status !== 404) throw error; // Somebody else has deleted it already.
    });
    element.reset?.();
    if (then) return location.assign(NEXT_PAGES[then](answer));
    if (done) tell(done);
    await refreshAll();
  } catch (error) {
    complain(error);
    if (!error.status) refreshAll(); // The server may have made the change, with only its response lost.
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
    if (!event.target.dataset.call || event.defaultPrevented) return;
    event.preventDefault();
    call(event.target);
  });
}
