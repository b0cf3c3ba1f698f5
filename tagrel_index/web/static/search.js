// The search box, its slider, and searching by a picture.

import { complain } from "./messages.js";
import { api } from "./requests.js";

export function search() {
  const form = document.querySelector("form.search");
  if (!form) return;
  const box = form.elements.q;
  const slider = form.querySelector("[type=range]");
  const picture = document.getElementById("picture-file");
  let sliding;
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    event.preventDefault();
    box.focus();
  });
  box.addEventListener("keydown", ({ key, repeat }) => {
    if (key === "Backspace" && !box.value && !repeat) [...form.querySelectorAll(".chip a")].at(-1)?.click();
  });
  slider?.addEventListener("input", () => (slider.nextElementSibling.value = `${Math.round(100 * slider.value)}%`));
  // Each press of an arrow key fires a change, so the search waits until they have stopped.
  slider?.addEventListener("change", () => {
    slider.name = slider.value === slider.min ? "" : "min_probability";
    clearTimeout(sliding);
    sliding = setTimeout(() => form.requestSubmit(), 400);
  });
  document.getElementById("by-picture").addEventListener("click", () => picture.click());
  picture.addEventListener("change", async () => {
    if (!picture.files.length) return;
    const body = new FormData();
    body.append("file", picture.files[0]);
    picture.value = "";
    try {
      const answer = await api("POST", "/api/v1/search?limit=1", body);
      const asked = new URLSearchParams(location.search);
      for (const name of ["like", "box", "page", "cursor"]) asked.delete(name);
      asked.set("picture", answer.picture);
      location.search = asked;
    } catch (error) {
      complain(error);
    }
  });
}
