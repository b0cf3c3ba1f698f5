// Talking to the server, and telling the user when that fails.

const SIGNED_OUT = "You are signed out. Sign in again in another tab, or reload this page.";

// An error's `status` is the server's, or 0 when there was no answer.
async function send(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw Object.assign(new Error("The server does not answer."), { status: 0 });
  });
  if (response.ok) return response;
  const { status, statusText } = response;
  const { detail } = await response.json().catch(() => ({ detail: statusText || `The server answered ${status}.` }));
  throw Object.assign(new Error(status === 401 ? SIGNED_OUT : detail), { status });
}

export async function api(method, address, body, signal) {
  const json = body && !(body instanceof FormData);
  const headers = json ? { "Content-Type": "application/json" } : {};
  const response = await send(address, { method, headers, body: json ? JSON.stringify(body) : body, signal });
  return response.status === 204 ? null : response.json();
}

export async function fetchPage(address) {
  return new DOMParser().parseFromString(await (await send(address)).text(), "text/html");
}

let fading;

export function toast(text, bad = false) {
  const element = document.getElementById("toast");
  element.textContent = text;
  element.className = bad ? "shown bad" : "shown";
  clearTimeout(fading);
  fading = setTimeout(() => element.classList.remove("shown"), bad ? 7000 : 2500);
}
