// Reading tags from a text field. Commas separate them, and a tag that has a comma of its own is put in double quotes.

const ONE_TAG = /\s*"([^"]*,[^"]*)"\s*(?=,|$)|[^,]+/g;

export const splitTags = (text) => [...text.matchAll(ONE_TAG)].map(([plain, quoted]) => (quoted ?? plain).trim()).filter(Boolean);
export const quoteTag = (tag) => (tag.includes(",") ? `"${tag}"` : tag);
