// Talking to the server. A failure is thrown as an Error with three properties: a `message` that a person can read,
// the HTTP `status` (0 if the server did not answer), and sometimes a `link` to a page that helps.

export const problem = (message, status, link) => Object.assign(new Error(message), { status, link });

async function send(address, options = {}) {
  // This header asks the server to word its errors for a person.
  const headers = { ...options.headers, "Tagrel-Page": "true" };
  const response = await fetch(address, { ...options, headers }).catch(() => {
    throw problem("The server does not answer.", 0);
  });
  if (response.ok) return response;
  const { detail, link } = await response.json().catch(() => ({ detail: `The server answered with error ${response.status}.` }));
  if (link?.address === "/sign-in") link.address += `?${new URLSearchParams({ then: location.pathname + location.search })}`;
  throw problem(detail, response.status, link);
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

// Whether the same request may succeed later: the server is away or busy, or the user has yet to sign in again.
export const mayPass = ({ status }) => !status || status === 401 || status === 429 || status > 500;
