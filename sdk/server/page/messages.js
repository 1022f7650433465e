// Errors, notices, and saying what is being waited for.
import { $ } from "./api.js";

const box = $("message"),
  waits = [];
let timer;

export function tell(text, isError = false) {
  clearTimeout(timer);
  box.hidden = false;
  box.className = isError ? "error" : "";
  box.firstChild.textContent = text;
  if (!isError) timer = setTimeout(dismiss, 10_000);
}

export function complain(error) {
  if (error.name !== "AbortError") tell(error.message, true);
}

export function dismiss() {
  box.hidden = true;
}

export async function waiting(text, promise) {
  const show = () => ($("working").textContent = waits.at(-1) ?? "");
  waits.push(text);
  show();
  try {
    return await promise;
  } finally {
    waits.splice(waits.indexOf(text), 1);
    show();
  }
}

box.lastChild.onclick = dismiss;
addEventListener("keydown", (event) => event.key === "Escape" && dismiss());
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  complain(event.reason);
});
