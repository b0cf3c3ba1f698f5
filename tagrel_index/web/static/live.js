// An element with data-live="ADDRESS" is fetched again after every change that the user makes. While it contains an
// element with data-busy, it is also fetched about once a second.

import { complain, create } from "./messages.js";
import { patchRegion } from "./patching.js";
import { fetchPage, mayPass } from "./requests.js";

const PAUSE = 1000;
// Each region's latest load. An earlier one that finishes after it has begun is thrown away.
const loads = new WeakMap();

export async function refresh(region) {
  const load = Symbol();
  const started = performance.now();
  loads.set(region, load);
  let again;
  try {
    const page = await fetchPage(region.dataset.live);
    if (loads.get(region) !== load) return;
    patchRegion(region, page.getElementById(region.id) ?? page.body.firstElementChild);
    again = region.querySelector("[data-busy]:not([inert] *)");
  } catch (error) {
    // What the page was about has been deleted, so its buttons must go too.
    if (error.status === 404 && region.matches("main")) return region.replaceChildren(create("p", { className: "notice", textContent: error.message }));
    complain(error);
    again = mayPass(error);
    if (!again) for (const spinner of region.querySelectorAll(".working")) spinner.remove();
  }
  // The pause grows with the time that the server took, so that a busy server is asked less often.
  if (again && loads.get(region) === load) refreshSoon(region, PAUSE + 3 * (performance.now() - started));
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
  for (const region of document.querySelectorAll("[data-live]:has([data-busy])")) refreshSoon(region, PAUSE);
}
