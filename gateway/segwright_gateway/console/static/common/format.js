export const MISSING = "–";

export const number = (value, digits = 0, unit = "") =>
  value == null ? MISSING : `${value.toFixed(digits)}${unit && `\u00a0${unit}`}`;

export const significant = (value) => `${Number(value.toPrecision(3))}`;

export const counted = (count, noun, plural = `${noun}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

export const moment = (iso) =>
  new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const size = (bytes) =>
  bytes < 1e6 ? number(Math.ceil(bytes / 1e3), 0, "kB") : number(bytes / 1e6, 1, "MB");

export function duration(seconds) {
  if (seconds < 90) return number(seconds, seconds < 1 ? 2 : seconds < 10 ? 1 : 0, "s");
  if (seconds < 5400) return `${Number((seconds / 60).toPrecision(2))}\u00a0min`;
  return seconds < 172800 ? number(seconds / 3600, 1, "h") : number(seconds / 86400, 0, "days");
}

export const sentence = (text) => text.replace(/^./, (c) => c.toUpperCase()).replace(/\.?$/, ".");

export const isActive = (work) => work.status === "queued" || work.status === "running";
