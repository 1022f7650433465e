// Talking to the server, and small things that every module needs.

export const $ = (id) => document.getElementById(id);
export const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

export class Refusal extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

const given = (fields) => Object.entries(fields).filter(([, value]) => value != null);
export const query = (fields) => new URLSearchParams(given(fields));
export const socketTo = (path) => new WebSocket(location.origin.replace("http", "ws") + path);

export async function call(path, options = {}) {
  const response = await fetch(path, options).catch((error) => {
    throw error.name === "AbortError"
      ? error
      : new Refusal("Impasto does not answer. Is `impasto serve` still running?");
  });
  if (response.ok) return response;
  const said = await response.json().catch(() => ({ detail: "The server met a fault. Its terminal has the details." }));
  throw new Refusal(said.detail, response.status);
}

export const get = async (path) => (await call(path)).json();
export const remove = (path) => fetch(path, { method: "DELETE", keepalive: true }).catch(() => {});

export async function post(path, fields, signal) {
  const body = new FormData();
  for (const [name, value] of given(fields)) body.append(name, value);
  return (await call(path, { method: "POST", body, signal })).json();
}

/** An image that can be shown without a flash. */
export async function imageOf(response) {
  const file = await response.blob();
  const image = element("img", { alt: "", decoding: "sync", src: URL.createObjectURL(file) });
  await new Promise((resolve) => (image.onload = image.onerror = resolve));
  // Decoding ahead costs a frame, which only a large picture repays. A huge one may be refused, and still be drawn.
  if (file.size > 2e6) await image.decode().catch(() => {});
  URL.revokeObjectURL(image.src);
  return image;
}

/** Calls that come while `work` is running become one more run after it. */
export function coalesced(work) {
  let running = false,
    again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    try {
      while (again) {
        again = false;
        await work();
      }
    } finally {
      running = false;
    }
  };
}

export function save(source, name) {
  const href = source instanceof Blob ? URL.createObjectURL(source) : source;
  element("a", { href, download: name }).click();
  if (source instanceof Blob) setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
