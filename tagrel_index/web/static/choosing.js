// Ticking images to start a tag from. The choice lasts from one search to the next.

export function choose() {
  const form = document.getElementById("chosen");
  if (!form) return;
  const chosen = new Set(JSON.parse(sessionStorage.chosen ?? "[]"));
  const imageOf = (box) => box.closest(".card").dataset.image;

  function show() {
    sessionStorage.chosen = JSON.stringify([...chosen]);
    form.dataset.body = JSON.stringify({ examples: [...chosen] });
    form.hidden = !chosen.size;
    form.querySelector("output").defaultValue = `${chosen.size} chosen${chosen.size < 5 ? " (five or more is best)" : ""}`;
    for (const box of document.querySelectorAll(".pick")) box.checked = chosen.has(imageOf(box));
  }

  document.addEventListener("change", ({ target }) => {
    if (!target.matches(".pick")) return;
    chosen[target.checked ? "add" : "delete"](imageOf(target));
    show();
  });
  form.addEventListener("reset", () => {
    chosen.clear();
    show();
  });
  show();
}
