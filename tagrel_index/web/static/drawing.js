// Drawing a box on a picture. On a review card that is a yes. On the page of one image, a form asks what it is for.
//
// A mouse or a pen may draw at any time. A finger scrolls the page instead, unless the button for drawing is pressed.

import { give } from "./answers.js";
import { sketch } from "./outlines.js";
import { sync } from "./syncing.js";

const SHORTEST_DRAG = 8; // pixels each way; anything less is a click
const DECIMALS = 4;

function fractionsAt(outlines, { clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(outlines.getScreenCTM().inverse());
  const { width, height } = outlines.viewBox.baseVal;
  return [x / width, y / height].map((fraction) => Number(Math.min(Math.max(fraction, 0), 1).toFixed(DECIMALS)));
}

// Follows one drag, and ends by calling `onBox` with its box, or with null if it made none. A click calls nothing.
function drag(outlines, press, onBox) {
  const [startX, startY] = fractionsAt(outlines, press);
  const dragging = new AbortController();
  const listen = (name, listener) =>
    addEventListener(name, (event) => event.pointerId === press.pointerId && listener(event), { signal: dragging.signal });
  const distances = ({ clientX, clientY }) => [Math.abs(clientX - press.clientX), Math.abs(clientY - press.clientY)];
  const boxUpTo = (event) => {
    const [x, y] = fractionsAt(outlines, event);
    return [Math.min(startX, x), Math.min(startY, y), Math.max(startX, x), Math.max(startY, y)];
  };
  let hasMoved = false;
  outlines.classList.add("drawing");
  dragging.signal.onabort = () => outlines.classList.remove("drawing");
  listen("pointermove", (event) => {
    hasMoved ||= Math.max(...distances(event)) >= SHORTEST_DRAG;
    if (hasMoved) sketch(outlines, boxUpTo(event));
  });
  listen("pointercancel", () => {
    dragging.abort();
    onBox(null);
  });
  listen("pointerup", (event) => {
    dragging.abort();
    if (!hasMoved) return;
    // The browser ends a drag with a click, which would follow the picture's link.
    const swallow = (click) => (click.preventDefault(), click.stopPropagation());
    addEventListener("click", swallow, true);
    setTimeout(() => removeEventListener("click", swallow, true));
    const box = boxUpTo(event);
    const isBox = Math.min(...distances(event)) >= SHORTEST_DRAG && box[0] < box[2] && box[1] < box[3];
    onBox(isBox ? box : null);
  });
}

function onImagePage(form) {
  const button = document.getElementById("draw");
  const outlines = document.querySelector(".stage .outlines");
  const arm = (armed) => (button.ariaPressed = String(armed));
  button.addEventListener("click", () => arm(button.ariaPressed !== "true"));
  // Chrome takes a quick drag for a fling, although nothing scrolls, and would spend the next tap on stopping it.
  outlines.parentElement.addEventListener("touchmove", (event) => button.ariaPressed === "true" && event.preventDefault());
  form.addEventListener("reset", () => {
    sketch(outlines, null);
    form.hidden = true;
  });
  document.addEventListener("keydown", ({ key, defaultPrevented }) => key === "Escape" && !defaultPrevented && form.reset());
  return (box) => {
    if (!box) return form.reset();
    const { image } = form.dataset;
    arm(false);
    form.hidden = false;
    form.dataset.body = JSON.stringify({ image, relevant: true, box });
    form.querySelector("a")?.setAttribute("href", `/?${new URLSearchParams({ like: image, box })}`);
    form.elements.tag?.focus();
  };
}

export function draw() {
  const form = document.getElementById("pointing");
  const askWhatFor = form && onImagePage(form);
  document.addEventListener("pointerdown", (press) => {
    const outlines = press.target.closest(".viewer:has(form) .outlines[viewBox], #queue [data-tag] .outlines[viewBox]");
    if (!outlines || press.button || !press.isPrimary) return;
    if (press.pointerType === "touch" && !document.querySelector("#draw[aria-pressed=true]")) return;
    const card = outlines.closest(".card");
    drag(outlines, press, card ? (box) => (box ? give([card], { relevant: true, box }, { byPointer: true }) : sync()) : askWhatFor);
  });
  // The browser would otherwise start to drag a card's link.
  document.addEventListener("dragstart", (event) => event.target.closest?.("#queue [data-tag] .photo") && event.preventDefault());
}
