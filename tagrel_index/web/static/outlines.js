// Boxes over a picture. They lie in an <svg class="outlines"> that follows the <img>, and are placed in percent. Once
// the svg has the picture's shape as its viewBox, the browser fits both into their frame in the same way.

const LONGER_SIDE = 512;

function fit(picture) {
  const outlines = picture.nextElementSibling;
  if (!outlines?.matches(".outlines") || !picture.naturalWidth) return;
  const scale = LONGER_SIDE / Math.max(picture.naturalWidth, picture.naturalHeight);
  outlines.setAttribute("viewBox", `0 0 ${picture.naturalWidth * scale} ${picture.naturalHeight * scale}`);
}

// Shows the box that the user has drawn, in place of any earlier one. Without a box it shows none.
export function sketch(outlines, box) {
  outlines.querySelector(".sketch")?.remove();
  if (!box) return;
  const [xmin, ymin, xmax, ymax] = box;
  const rectangle = outlines.appendChild(document.createElementNS(outlines.namespaceURI, "rect"));
  rectangle.setAttribute("class", "sketch");
  const fractions = { x: xmin, y: ymin, width: xmax - xmin, height: ymax - ymin };
  for (const [name, fraction] of Object.entries(fractions)) rectangle.setAttribute(name, `${100 * fraction}%`);
}

// On the page of one image, pointing at a tag's row singles out its box.
function singleOut({ target }) {
  const row = target.closest?.(".relevance");
  for (const place of document.querySelectorAll(".outlines [data-row]")) {
    place.classList.toggle("faint", Boolean(row) && place.dataset.row !== row.id);
    place.classList.toggle("singled", place.dataset.row === row?.id);
  }
}

export function outline() {
  // This event does not bubble, so it is caught on its way down.
  document.addEventListener("load", ({ target }) => target.matches?.("img") && fit(target), true);
  document.querySelectorAll("img").forEach(fit);
  for (const name of ["pointerover", "focusin"]) document.addEventListener(name, singleOut);
}
