// The message at the top of the window. Good news fades soon, and an error stays long enough to be read and acted on.

const GOOD_NEWS_MS = 3000;
const ERROR_MS = 15_000;
const toast = document.getElementById("toast");
let fading;

export const create = (name, properties) => Object.assign(document.createElement(name), properties);
export const anchor = ({ label, address }) => create("a", { textContent: label, href: address });
export const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export const clearMessage = () => toast.replaceChildren();

function show(className, milliseconds, ...content) {
  toast.className = className;
  toast.replaceChildren(...content);
  clearTimeout(fading);
  fading = setTimeout(clearMessage, milliseconds);
}

export const tell = (text) => show("", GOOD_NEWS_MS, text);

export function complain({ message, link }) {
  const close = create("button", { className: "plain", textContent: "×", ariaLabel: "Close the message", onclick: clearMessage });
  show("bad", ERROR_MS, create("span", { textContent: message }), ...(link ? [anchor(link)] : []), close);
}
