// The gateway's API. The token lasts as long as the tab, and travels only in a header.

import { button, el, fill, notice } from "./dom.js";

const KEY = "segwright-token";
export const token = {
  get: () => sessionStorage.getItem(KEY),
  set: (secret) => sessionStorage.setItem(KEY, secret),
  forget: () => sessionStorage.removeItem(KEY),
};

export const pause = (ms) => new Promise((wake) => setTimeout(wake, ms));

/** Whether the server is down or busy, so that the same request may succeed later. */
export const isPassing = (error) => [0, 429, 502, 503, 504].includes(error.status);

/** Resolves to a Blob. A form or a Blob goes as it is, and any other body as JSON. */
export function send(path, { method = "GET", body, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    // Unlike fetch, this reports an upload's progress.
    const request = new XMLHttpRequest();
    request.open(method, `v1/${path}`);
    request.responseType = "blob";
    request.setRequestHeader("Authorization", `Bearer ${token.get()}`);
    request.upload.onprogress = (event) => onProgress?.(event.loaded / event.total);
    const fail = (message) => reject(Object.assign(new Error(message), { status: request.status }));
    request.onerror = () => fail("The server does not answer. Is Segwright running?");
    request.onload = async () => {
      if (request.status < 300) return resolve(request.response);
      const fallback = { message: `The server answered with error ${request.status}.` };
      const { message } = await request.response
        .text()
        .then(JSON.parse)
        .catch(() => fallback);
      fail(message);
    };
    request.send(body instanceof FormData || body instanceof Blob ? body : JSON.stringify(body));
  });
}

export const api = async (path, options) =>
  JSON.parse((await (await send(path, options)).text()) || "null");

/** Show an error above the page, or clear it. A token that is no longer valid signs the user out. */
export function report(error) {
  if (error?.status === 401) dispatchEvent(new Event("signedout"));
  else fill(document.getElementById("trouble"), error && notice("error", error.message));
}

/** A query string, of the values that are given. */
export const query = (values) =>
  new URLSearchParams(Object.entries(values).filter(([, value]) => (value ?? "") !== ""));

/** A button that is busy while its action runs, and reports a failure. */
export function action(selector, text, run, id = "") {
  async function onclick() {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    await run().then(() => report(), report);
    element.ariaBusy = null;
  }
  const element = button(selector, text, onclick, { id });
  return element;
}

export const download = async (path, name) => save(await send(path), name);

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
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
  for (; !signal.aborted; await pause(everyMs)) {
    const value = await api(path).catch((error) => {
      if (error.status < 500 && !isPassing(error)) throw error;
      wasAway = true;
      if (!signal.aborted) report(error);
    });
    if (value === undefined || signal.aborted) continue;
    if (wasAway) report();
    wasAway = false;
    if (JSON.stringify(value) !== shown) show(value);
    shown = JSON.stringify(value);
    if (isFinal(value)) return value;
  }
}
