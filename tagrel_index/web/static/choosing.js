// Ticking images to start a tag from. The ticks last from one search to the next.

import { call } from "./actions.js";
import { complain, counted, tell } from "./messages.js";
import { api } from "./requests.js";

const ENOUGH = 5;
const KEYS_PER_REQUEST = 20; // They go in the address, whose length is limited.

export function choose() {
  const form = document.getElementById("chosen");
  if (!form) return;
  const chosen = new Set(JSON.parse(sessionStorage.chosen ?? "[]"));
  const imageOf = (box) => box.closest(".card").dataset.image;

  function show() {
    sessionStorage.chosen = JSON.stringify([...chosen]);
    form.dataset.body = JSON.stringify({ examples: [...chosen] });
    form.hidden = !chosen.size;
    form.querySelector("output").defaultValue = `${chosen.size} chosen${chosen.size < ENOUGH ? ` (${ENOUGH} or more is best)` : ""}`;
    for (const box of document.querySelectorAll(".pick")) box.checked = chosen.has(imageOf(box));
  }

  // A deleted image has no card any more, so the user could not take its tick away.
  async function dropDeleted() {
    const keys = [...chosen];
    let dropped = 0;
    for (let start = 0; start < keys.length; start += KEYS_PER_REQUEST) {
      const asked = keys.slice(start, start + KEYS_PER_REQUEST);
      const query = new URLSearchParams([["limit", KEYS_PER_REQUEST], ...asked.map((key) => ["key", key])]);
      const found = (await api("GET", `/api/v1/images?${query}`)).results.map(({ image }) => image);
      for (const key of asked) if (!found.includes(key) && chosen.delete(key)) dropped++;
    }
    if (dropped) tell(`Unticked ${counted(dropped, "deleted image")}`);
    show();
  }

  document.addEventListener("change", ({ target }) => {
    if (!target.matches(".pick")) return;
    chosen[target.checked ? "add" : "delete"](imageOf(target));
    show();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    dropDeleted().then(() => chosen.size && call(form), complain);
  });
  form.addEventListener("reset", () => {
    chosen.clear();
    show();
  });
  show();
  dropDeleted().catch(complain);
}
