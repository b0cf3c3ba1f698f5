// Talking to the server, and telling the user when that fails.

async function send(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Error(problem.detail);
}

export async function api(method, address, body) {
  const json = body && !(body instanceof FormData);
  const headers = json ? { "Content-Type": "application/json" } : {};
  const response = await send(address, { method, headers, body: json ? JSON.stringify(body) : body });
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
