// An element with data-live="ADDRESS" is fetched again after a change, and for as long as it holds [data-busy].

import { fetchPage, toast } from "./requests.js";

const PAUSE = 1000;
const loads = new WeakMap();

// Patching, where replacing would lose the focus, typed text and open details.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches(".completing")) return;
  for (const { name } of [...old.attributes]) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const unused = [...old.childNodes];
  [...fresh.childNodes].forEach((child, place) => {
    const found = unused.findIndex((node) => node.nodeName === child.nodeName && node.id === child.id);
    const node = found < 0 ? child : unused.splice(found, 1)[0];
    if (node !== child) patch(node, child);
    if (old.childNodes[place] !== node) old.insertBefore(node, old.childNodes[place] ?? null);
  });
  for (const node of unused) node.remove();
}

export async function refresh(region) {
  const load = Symbol();
  const started = performance.now();
  loads.set(region, load);
  const page = await fetchPage(region.dataset.live).catch((error) => toast(error.message, true));
  if (loads.get(region) !== load) return;
  if (page) {
    const focused = document.activeElement;
    patch(region, page.getElementById(region.id) ?? page.body.firstElementChild);
    if (document.activeElement !== focused) focused.focus({ preventScroll: true });
  }
  // A slow server is asked less often.
  if (!page || region.querySelector("[data-busy]")) refreshSoon(region, PAUSE + 3 * (performance.now() - started));
}

function refreshSoon(region, pause) {
  const load = loads.get(region);
  setTimeout(() => {
    if (!region.isConnected || loads.get(region) !== load) return;
    if (document.hidden) refreshSoon(region, PAUSE);
    else refresh(region);
  }, pause);
}

export const refreshAll = () => Promise.all([...document.querySelectorAll("[data-live]")].map(refresh));

export function keepLive() {
  addEventListener("pageshow", ({ persisted }) => persisted && refreshAll());
  for (const region of document.querySelectorAll("[data-live]:has([data-busy])")) refreshSoon(region, PAUSE);
}
