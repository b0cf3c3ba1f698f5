// What to ask before a call is made. A button or form of actions.js may have these attributes:
//
//   data-confirm   a question
//   data-preview   ask with the summary that a GET of the same address gives, if it gives one
//   data-changes   also say which certificates would lapse. It is "models" if the call retrains the tags or the field
//                  that it names, or else every tag, and "vocabulary" if it also stops them being suggested
//
// An element with data-summary="ADDRESS" shows the summary of that address, which the page did not wait for.

import { api } from "./requests.js";

const NAMING_TAGS = ["tag", "tags", "alias", "parent"];

const summaryOf = async (path, query) => (await api("GET", `${path}?${new URLSearchParams(query)}`)).summary;

export async function questionFor({ dataset }, address, body) {
  const [path, query] = address.split("?");
  const said = [dataset.confirm];
  if (dataset.preview !== undefined) {
    // A list may be too long for an address.
    said.push(await summaryOf(path, Object.entries(body).filter(([, value]) => !Array.isArray(value))));
  }
  if (dataset.changes) {
    const tags = NAMING_TAGS.flatMap((name) => body?.[name] || []).map((tag) => ["tag", tag]);
    const fields = [body?.field, new URLSearchParams(query).get("field")].filter(Boolean).map((field) => ["field", field]);
    said.push(await summaryOf("/api/v1/tags/stakes", [...tags, ...fields, ["withdrawn", dataset.changes === "vocabulary"]]));
  }
  return said.filter(Boolean).join("\n\n");
}

export function summarise() {
  for (const element of document.querySelectorAll("[data-summary]")) {
    // If it fails, the element keeps the little that the page itself could say.
    api("GET", element.dataset.summary).then(({ summary }) => (element.textContent = summary), () => {});
  }
}
