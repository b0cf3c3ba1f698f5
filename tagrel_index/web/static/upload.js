// Dropped or chosen photos go up one by one, so that a refused one leaves the others.

import { refreshAll } from "./live.js";
import { api } from "./requests.js";

export function upload() {
  const form = document.getElementById("upload");
  if (!form) return;
  const sending = document.getElementById("sending");
  const refused = document.getElementById("refused");
  const waiting = [];

  async function send({ file, tags }) {
    if (file.size > form.dataset.limit * 2 ** 20) throw new Error(`it is larger than ${form.dataset.limit} MB`);
    const body = new FormData();
    body.append("file", file);
    for (const tag of tags) body.append("tags", tag);
    await api("POST", "/api/v1/images", body);
    if (!document.querySelector("#recent [data-busy]") || waiting.length === 1) await refreshAll();
  }

  async function add(files) {
    const tags = form.elements.tags.value.split(",").map((tag) => tag.trim()).filter(Boolean);
    const idle = !waiting.length;
    waiting.push(...[...files].map((file) => ({ file, tags })));
    form.elements.file.value = "";
    if (!idle) return;
    refused.replaceChildren();
    for (; waiting.length; waiting.shift()) {
      const { name } = waiting[0].file;
      Object.assign(sending, { hidden: false, textContent: `Sending ${name} (${waiting.length} to go)` });
      await send(waiting[0]).catch(({ message }) => {
        const textContent = message.includes(name) ? message : `${name}: ${message}`;
        refused.append(Object.assign(document.createElement("p"), { className: "notice bad", textContent }));
      });
    }
    sending.hidden = true;
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.elements.file.addEventListener("change", ({ target }) => add(target.files));
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      event.preventDefault();
      form.classList.toggle("dragging", name === "dragover");
      if (name === "drop") add(event.dataTransfer.files);
    });
  }
  addEventListener("beforeunload", (event) => waiting.length && event.preventDefault());
}
