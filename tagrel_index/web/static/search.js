// The search box and its slider.

export function search() {
  const form = document.querySelector("form.search");
  if (!form) return;
  const { q: box, min_probability: slider } = form.elements;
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
  // Each press of an arrow key is a change, so wait for the last.
  slider?.addEventListener("change", () => {
    clearTimeout(sliding);
    sliding = setTimeout(() => form.requestSubmit(), 400);
  });
}
