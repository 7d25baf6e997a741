// The gateway's API. The token lasts as long as the tab, and travels only in a header.

import { el, fill, notice } from "./dom.js";

const KEY = "segwright-token";
export const token = {
  get: () => sessionStorage.getItem(KEY),
  set: (secret) => sessionStorage.setItem(KEY, secret),
  forget: () => sessionStorage.removeItem(KEY),
};

/** Resolves to a Blob. A form goes as it is and any other body as JSON. */
export function send(path, { method = "GET", body, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    // Unlike fetch, this reports an upload's progress.
    const request = new XMLHttpRequest();
    request.open(method, `v1/${path}`);
    request.responseType = "blob";
    request.setRequestHeader("Authorization", `Bearer ${token.get()}`);
    request.upload.onprogress = (event) => onProgress?.(event.loaded / event.total);
    request.onerror = () => reject(new Error("The server does not answer. Is Segwright running?"));
    request.onload = async () => {
      if (request.status < 300) return resolve(request.response);
      const fallback = { message: `The server answered with error ${request.status}.` };
      const { message } = await request.response
        .text()
        .then(JSON.parse)
        .catch(() => fallback);
      reject(Object.assign(new Error(message), { status: request.status }));
    };
    request.send(body instanceof FormData ? body : JSON.stringify(body));
  });
}

export const api = async (path, options) =>
  JSON.parse((await (await send(path, options)).text()) || "null");

/** Show an error above the page, or clear it. A token that is no longer valid signs the user out. */
export function report(error) {
  if (error?.status === 401) dispatchEvent(new Event("signedout"));
  else fill(document.getElementById("trouble"), error && notice("error", error.message));
}

/** A button that is busy while its action runs, and reports a failure. */
export function action(selector, text, run, id = "") {
  async function onclick() {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    await run().then(() => report(), report);
    button.ariaBusy = null;
  }
  const button = el(selector, { type: "button", id, onclick }, text);
  return button;
}

export async function download(path, name) {
  const href = URL.createObjectURL(await send(path));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export async function picture(path, alt) {
  const src = URL.createObjectURL(await send(path));
  return el("img", { src, alt, onload: () => URL.revokeObjectURL(src) });
}

/**
 * Call `show` whenever the value at `path` changes, until `isFinal(value)` or the page is left.
 * It waits out a restart of the server. Resolves to the final value, if there is one.
 */
export async function watch(path, signal, show, { everyMs = 1000, isFinal = () => false } = {}) {
  let shown;
  let wasAway = false;
  for (; !signal.aborted; await new Promise((wake) => setTimeout(wake, everyMs))) {
    const value = await api(path).catch((error) => {
      if (error.status < 500) throw error;
      wasAway = true;
      report(error);
    });
    if (value === undefined || signal.aborted) continue;
    if (wasAway) report();
    wasAway = false;
    if (JSON.stringify(value) !== shown) show(value);
    shown = JSON.stringify(value);
    if (isFinal(value)) return value;
  }
}
