// The panels beside the cards that show how retraining goes, one for each of the tags that were answered last.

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
  // A panel that is busy refreshes itself already.
  const polling = panel.isConnected && panel.querySelector("[data-busy]");
  shown.prepend(panel);
  shown.children[FOLLOWED_TAGS]?.remove();
  if (!polling) refresh(panel);
}
