// Panels that show how the retraining of the tags under review goes. One that is busy refreshes itself.

import { refresh } from "./live.js";

const FOLLOWED_TAGS = 3;
const panels = new Map();

export function follow(tag) {
  const shown = document.getElementById("learning");
  if (!shown) return;
  if (!panels.has(tag)) {
    panels.set(tag, document.createElement("section"));
    panels.get(tag).dataset.live = `/learning?${new URLSearchParams({ tag })}`;
  }
  const panel = panels.get(tag);
  const polling = panel.isConnected && panel.querySelector("[data-busy]");
  shown.prepend(panel);
  shown.children[FOLLOWED_TAGS]?.remove();
  if (!polling) refresh(panel);
}
