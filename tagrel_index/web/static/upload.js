// Uploading photos. They are sent one by one, so that one which is refused does not stop the others.
//
// Tags that are in the field when photos are chosen go with those photos. Tags that are typed afterwards are added
// to the same photos by the form's button.

import { refreshAll } from "./live.js";
import { anchor, complain, counted, create, tell } from "./messages.js";
import { splitTags } from "./names.js";
import { holdRows } from "./patching.js";
import { api } from "./requests.js";

export function upload() {
  const form = document.getElementById("upload");
  if (!form) return;
  const [sending, refused, tagButton] = ["sending", "refused", "tag-batch"].map((id) => document.getElementById(id));
  const waiting = [];
  let batch = []; // The keys of the photos that were chosen last, and have arrived.
  let sendingAll;

  function showButton() {
    const photos = batch.length + waiting.length;
    tagButton.hidden = !photos;
    tagButton.textContent = `Add to the ${photos === 1 ? "photo" : `${photos} photos`} just chosen`;
  }

  function report(className, textContent, link) {
    const notice = refused.appendChild(create("p", { className, textContent }));
    if (link) notice.append(" ", anchor(link));
  }

  async function send({ file, tags }) {
    if (file.size > form.dataset.limit * 2 ** 20) throw new Error(`it is larger than ${form.dataset.limit} MB.`);
    const body = new FormData();
    body.append("file", file);
    for (const tag of tags) body.append("tags", tag);
    const { image, already_here } = await api("POST", "/api/v1/images?as_typed=true", body);
    if (!batch.includes(image)) batch.push(image);
    const link = { label: "Open it", address: `/image?${new URLSearchParams({ key: image })}` };
    if (already_here) report("notice", `${file.name} is already here.`, link);
    // A list that is busy refreshes itself, so it needs no refresh after each photo.
    if (!document.querySelector("#recent [data-busy]") || waiting.length === 1) await refreshAll();
  }

  async function sendAll() {
    batch = [];
    refused.replaceChildren();
    holdRows(null);
    for (; waiting.length; waiting.shift()) {
      const { name } = waiting[0].file;
      Object.assign(sending, { hidden: false, textContent: `Sending ${name} (${waiting.length} to go)` });
      showButton();
      await send(waiting[0]).catch(({ message, link }) => report("notice bad", message.includes(name) ? message : `${name}: ${message}`, link));
    }
    sending.hidden = true;
    showButton();
  }

  function add(files) {
    const tags = splitTags(form.elements.tags.value);
    const idle = !waiting.length;
    waiting.push(...[...files].map((file) => ({ file, tags })));
    form.elements.file.value = "";
    if (idle && waiting.length) sendingAll = sendAll();
  }

  async function tagBatch() {
    const tags = splitTags(form.elements.tags.value);
    if (!tags.length) return form.elements.tags.focus();
    await sendingAll;
    if (!batch.length) return tell("These tags will go with the photos that you choose next");
    const { unknown } = await api("POST", "/api/v1/tags?as_typed=true", batch.flatMap((image) => tags.map((tag) => ({ image, tag }))));
    form.elements.tags.value = "";
    tell(`Tagged ${counted(batch.length - unknown.length, "photo")}`);
    await refreshAll();
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    tagBatch().catch(complain);
  });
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
