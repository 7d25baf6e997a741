// Studies on their way to a result. They go one at a time, and go on whichever page is open.

import { api, isPassing, pause, report, watch } from "../common/api.js";
import { button, el, panel, progress, table, update } from "../common/dom.js";
import { counted, isActive } from "../common/format.js";
import { guardTab } from "../common/leaving.js";
import { stateBadge } from "./jobs.js";
import { reason } from "./refusals.js";

const RETRY_MS = 2000;
const NEVER = new AbortController().signal;
const uploads = new Set();
const changes = new EventTarget();
let sending = Promise.resolve();
let listShown = 0;
let count = 0;

const unsent = () => [...uploads].filter((one) => !one.job);
guardTab(() => unsent().length > 0);

/** `fields` gives a file its channel. `ended` resolves to the job, or to the refusal as one. */
export function upload(path, files, fields) {
  const one = { id: ++count, label: files[0].path.split("/")[0], text: "Waiting to upload…" };
  const change = (changed) => announce(Object.assign(one, changed));
  async function post() {
    const body = new FormData();
    files.forEach((file) => body.append(fields.get(file) ?? "file", file, file.path));
    const onProgress = (share) => change({ text: "Uploading…", share });
    while (uploads.has(one)) {
      try {
        await Promise.all([files[0], files.at(-1)].map((file) => file.slice(0, 1).arrayBuffer()));
        return await api(path, { method: "POST", body, onProgress });
      } catch (error) {
        if (error.status === 401) report(error);
        else if (!isPassing(error)) return refused(error);
        change({ text: `${error.message} Trying again…`, share: undefined });
        await pause(RETRY_MS);
      }
    }
    return { status: "cancelled" };
  }
  async function follow(job) {
    change({ job });
    const options = { everyMs: 300 * uploads.size, isFinal: (latest) => !isActive(latest) };
    if (job.id)
      await watch(`jobs/${job.id}`, NEVER, (job) => change({ job }), options).catch((error) =>
        change({ job: { ...one.job, ...refused(error) } }),
      );
    return one.job;
  }
  if ([...uploads].every(({ job }) => job && !isActive(job))) uploads.clear();
  uploads.add(one);
  announce();
  sending = sending.then(post);
  return {
    ended: sending.then(follow),
    isAlone: () => uploads.size === 1 && uploads.has(one),
    dismiss: () => announce(uploads.delete(one)),
  };
}

const refused = ({ status, message }) => ({
  status: "failed",
  refused: status < 500,
  error: message,
});

function announce() {
  changes.dispatchEvent(new Event("change"));
  const { length } = unsent();
  const link = el("a", { href: "#/segment" }, `Uploading: ${counted(length, "study", "studies")}`);
  update(document.getElementById("uploads"), length > 0 && !listShown && link);
}

/** Call `show` at each change until `signal` aborts. Meanwhile there is no banner. */
export function followUploads(signal, show) {
  if (signal.aborted) return;
  listShown++;
  changes.addEventListener("change", show, { signal });
  signal.addEventListener("abort", () => announce(listShown--));
  announce();
}

export function uploadList() {
  function row(one) {
    const { id, job, label, text, share } = one;
    const remove = () => announce(uploads.delete(one));
    return [
      el(
        "div.name",
        job?.label || label,
        job?.error && el("p.muted.small", reason({ label, ...job })),
      ),
      job ? stateBadge(job) : progress(text, share),
      el(
        "div.actions",
        job?.id && el("a.button", { href: `#/jobs/${job.id}`, id: `open-${job.id}` }, "Open"),
        !job &&
          share === undefined &&
          button("button.quiet", "Remove", remove, { id: `drop-${id}` }),
      ),
    ];
  }
  const all = [...uploads];
  const ids = all.map(({ id }) => `upload-${id}`);
  return all.length > 0 && panel(null, table(["Study", "State", ""], all.map(row), ids));
}
