// An input with data-complete offers the tags that match what is typed. With data-complete="submit", choosing one
// also submits the form.

import { create } from "./messages.js";
import { quoteTag } from "./names.js";
import { api } from "./requests.js";

// In a field that takes a list, only the last tag is completed. The search box also allows a minus before it.
const BEFORE_THE_LAST_TAG = { many: /^(.*,\s*)?/, search: /^(.*(,\s*-?|\s-)|-)?/ };
let lists = 0;

function attach(input) {
  const list = create("ul", { id: `completions-${++lists}`, role: "listbox", hidden: true });
  let chosen = -1;
  let typing;
  Object.assign(input, { role: "combobox", autocomplete: "off", ariaAutoComplete: "list", ariaExpanded: "false" });
  input.setAttribute("aria-controls", list.id);
  input.after(list);

  function show(options) {
    list.replaceChildren(...options);
    list.hidden = !options.length;
    input.ariaExpanded = String(!list.hidden);
    highlight(-1);
  }

  function highlight(place) {
    chosen = place;
    [...list.children].forEach((option, index) => (option.ariaSelected = String(index === place)));
    input.setAttribute("aria-activedescendant", list.children[place]?.id ?? "");
  }

  function take(option) {
    input.value = option.dataset.text;
    show([]);
    if (input.dataset.complete === "submit") input.form.requestSubmit();
  }

  async function offer() {
    const typed = input.value;
    const before = typed.match(BEFORE_THE_LAST_TAG[input.dataset.tags] ?? /^/)[0];
    const containing = typed.slice(before.length).trim();
    if (!containing) return show([]);
    const found = await api("GET", `/api/v1/tags?${new URLSearchParams({ containing, limit: 8 })}`).catch(() => null);
    if (!found || input.value !== typed || document.activeElement !== input) return;
    show(
      found.results.map(({ tag, examples, state }, index) => {
        const option = create("li", { id: `${list.id}-${index}`, role: "option" });
        const note = state === "ready" ? examples.toLocaleString("en") : state.replaceAll("_", " ");
        option.dataset.text = before + (["one", "many"].includes(input.dataset.tags) ? quoteTag(tag) : tag);
        option.append(tag, create("small", { textContent: note }));
        return option;
      }),
    );
  }

  input.addEventListener("input", () => {
    highlight(-1);
    clearTimeout(typing);
    typing = setTimeout(offer, 100);
  });
  input.addEventListener("blur", () => show([]));
  input.form.addEventListener("submit", () => {
    clearTimeout(typing);
    show([]);
  });
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (list.hidden) return;
    if (step) highlight((Math.max(chosen, -(step > 0)) + step + list.children.length) % list.children.length);
    else if (event.key === "Enter" && chosen >= 0) take(list.children[chosen]);
    else if (event.key === "Escape") show([]);
    else return;
    event.preventDefault();
  });
  list.addEventListener("mousedown", (event) => {
    event.preventDefault();
    if (event.target.closest("li")) take(event.target.closest("li"));
  });
}

export function complete() {
  const prepare = (input) => input.matches("[data-complete]:not([role])") && attach(input);
  document.addEventListener("focusin", ({ target }) => prepare(target));
  document.querySelectorAll("[data-complete]").forEach(prepare);
}
