// The viewer's controls: sliders, keys, the wheel and playing a cine.

import { report, send } from "../common/api.js";
import { button, el, field, fill, select, update } from "../common/dom.js";
import { number, significant, words } from "../common/format.js";
import { Slices } from "./slices.js";

const BEAT_MS = 1200;
const WHEEL_STEP = 40;
const HELP = "Scroll or press ↑ ↓ for slices, M for the mask.";
const CINE_HELP = " Press ← → for phases, Space to play, D and S for end-diastole and end-systole.";

export async function openViewer(stage, { job, labels, channels, onView, signal }) {
  if (!job.files.includes("mask.nii.gz")) throw new Error("This job did not ask for a NIfTI mask.");
  const bytes = async (path) => (await send(`jobs/${job.id}/${path}`)).arrayBuffer();
  const [image, mask] = await Promise.all([bytes("image"), bytes("files/mask.nii.gz")]);
  if (signal.aborted) return undefined;
  const canvas = el("canvas");
  const [caption, spacing] = [el("div.caption"), el("div.caption.spacing")];
  const ring = el("span.ring", { hidden: true });
  const screen = el(
    "div.screen",
    { tabIndex: 0, role: "application", ariaLabel: "Image viewer" },
    canvas,
    caption,
    spacing,
    ring,
  );
  fill(stage, screen);
  const slices = await Slices.open(canvas, mask, labels, signal);
  await slices.load(image);

  let keyPhases = job.result.key_phases;
  const view = { phase: keyPhases[0]?.number ?? 0, zoom: 1, opacity: 0.4, labels, showsMask: true };
  const sliders = {
    slice: slider("Slice", (value) => `${value + 1} of ${slices.count(view.plane)}`),
    phase: slider("Phase", (value) => `${value + 1} of ${slices.phases}`, {
      max: slices.phases - 1,
    }),
    level: slider("Window level", significant),
    width: slider("Window width", significant),
    opacity: slider("Mask opacity", (value) => `${Math.round(100 * value)} %`, {
      max: 1,
      step: 0.05,
    }),
    zoom: slider("Zoom", (value) => `${value.toFixed(1)}×`, { min: 1, max: 6, step: 0.1 }),
  };
  for (const [name, { input }] of Object.entries(sliders)) {
    input.oninput = () =>
      change({ [name]: input.valueAsNumber, ...(name === "opacity" && { showsMask: true }) });
  }

  let frame, ringed;
  const watchers = [onView];
  function change(changes) {
    Object.assign(view, changes);
    frame ??= requestAnimationFrame(() => {
      frame = undefined;
      if (signal.aborted) return;
      slices.draw({ ...view, opacity: view.showsMask ? view.opacity : 0 });
      for (const [name, control] of Object.entries(sliders)) control.show(view[name]);
      const moment = words(keyPhases.find((one) => one.number === view.phase)?.title ?? "");
      fill(caption, [moment, !view.showsMask && "Mask hidden"].filter(Boolean).join(" · "));
      const { pixel, step } = slices.spacing(view.plane);
      const sizes = pixel.map((mm) => number(mm, 2)).join(" × ");
      update(spacing, `Pixels of ${sizes} mm · slices ${number(step, 1, "mm")} apart`);
      ring.hidden = !ringed || Object.keys(ringed).some((name) => ringed[name] !== view[name]);
      watchers.forEach((watcher) => watcher(view));
    });
  }
  function showPlane(plane) {
    sliders.slice.input.max = slices.count(plane) - 1;
    change({ plane, ...slices.fullest(plane, view.phase) });
  }
  /** Zoom in on a voxel, and ring it until the view moves. */
  function showVoxel(voxel) {
    ringed = { ...slices.placeOf(view.plane, voxel), zoom: Math.max(view.zoom, 2) };
    change(ringed);
    screen.scrollIntoView({ block: "nearest" });
  }
  function fitWindow() {
    const { low, high, min, max } = slices.intensities;
    const step = (max - min) / 500;
    Object.assign(sliders.level.input, { min, max, step });
    Object.assign(sliders.width.input, { min: step, max: max - min, step });
    change({ level: (low + high) / 2, width: high - low });
  }
  const stepSlice = (by) =>
    change({ slice: Math.min(Math.max(view.slice + by, 0), slices.count(view.plane) - 1) });
  const stepPhase = (by) => change({ phase: (view.phase + by + slices.phases) % slices.phases });

  let timer;
  const play = el("button.play", { onclick: () => setPlaying(!timer) }, "Play");
  function setPlaying(isPlaying) {
    clearInterval(timer);
    // A slow machine plays slowly rather than skipping phases.
    timer = isPlaying && setInterval(() => frame ?? stepPhase(1), BEAT_MS / slices.phases);
    view.isPlaying = isPlaying;
    fill(play, isPlaying ? "Pause" : "Play");
  }
  function showPhase(phase) {
    setPlaying(false);
    if (phase !== undefined) change({ phase });
  }
  const showKeyPhase = (name) => showPhase(keyPhases.find((one) => one.name === name)?.number);
  const jumps = el("div.actions");
  function setKeyPhases(phases) {
    keyPhases = phases;
    const jump = ({ name, title }) => button("button", `Go to ${title}`, () => showKeyPhase(name));
    fill(jumps, phases.map(jump));
    change({});
  }
  signal.addEventListener("abort", () => setPlaying(false));

  const isCine = slices.phases > 1;
  const keys = {
    ArrowUp: () => stepSlice(-1),
    ArrowDown: () => stepSlice(1),
    ArrowLeft: () => stepPhase(-1),
    ArrowRight: () => stepPhase(1),
    " ": () => setPlaying(isCine && !timer),
    m: () => change({ showsMask: !view.showsMask }),
    d: () => showKeyPhase("ed"),
    s: () => showKeyPhase("es"),
  };
  listen(screen, keys, stepSlice, signal);
  screen.onpointermove = ({ buttons, offsetX: x, offsetY: y, movementX, movementY }) => {
    const [from, to] =
      buttons && view.zoom > 1 && !view.isDrawing
        ? [slices.locate(x - movementX, y - movementY), slices.locate(x, y)]
        : [];
    if (from && to) change({ focus: view.focus.map((value, n) => value + from[n] - to[n]) });
  };

  const { plane, isIsotropic } = slices.acquired;
  const planes = select(
    [
      [2, "Axial"],
      [1, "Coronal"],
      [0, "Sagittal"],
    ],
    { value: plane },
  );
  planes.onchange = () => showPlane(Number(planes.value));
  const images = select(channels.map((name, index) => [index, name]));
  images.onchange = () =>
    bytes(`image?channel=${images.value}`)
      .then((b) => slices.load(b))
      .then(fitWindow, report);
  const { slice, phase, ...display } = sliders;
  stage.append(
    el(
      "div.controls",
      slice.element,
      isCine && [phase.element, play, jumps],
      isIsotropic && field("Plane", planes),
      channels.length > 1 && field("Image", images),
    ),
    el(
      "div.controls",
      Object.values(display).map((control) => control.element),
    ),
    el("small.muted", HELP, isCine && CINE_HELP, " Drag to move a zoomed image."),
  );
  showPlane(plane);
  fitWindow();
  setKeyPhases(keyPhases);
  return {
    screen,
    slices,
    view,
    keys,
    change,
    showPhase,
    setKeyPhases,
    watch: (watcher) => watchers.push(watcher),
    showVoxel,
  };
}

export function slider(name, describe, range = {}) {
  const [input, output] = [
    el("input", { type: "range", min: 0, ariaLabel: name, ...range }),
    el("span.value"),
  ];
  function show(value) {
    Object.assign(input, { value, ariaValueText: describe(value) });
    fill(output, describe(value));
  }
  return { element: el("div.slider", el("span", name), output, input), input, show };
}

/** Letters act anywhere outside a field. Arrows and Space have other uses, so they need the focus. */
function listen(screen, keys, stepSlice, signal) {
  function onkeydown(event) {
    const { key, target, ctrlKey, metaKey, altKey, shiftKey } = event;
    const isLetter = /^[a-z]$/i.test(key);
    const name = isLetter ? key.toLowerCase() : key;
    const act = keys[ctrlKey || metaKey ? `Control+${shiftKey ? "Shift+" : ""}${name}` : name];
    const isTyping = target.matches("select, input:not([type=range], [type=checkbox])");
    if (!act || altKey || (isLetter ? isTyping : target !== screen)) return;
    event.preventDefault();
    act();
  }
  document.addEventListener("keydown", onkeydown, { signal });
  // A touchpad sends many small movements where a wheel sends one.
  let travelled = 0;
  screen.onwheel = (event) => {
    event.preventDefault();
    screen.focus({ preventScroll: true });
    travelled += event.deltaY;
    if (Math.abs(travelled) < WHEEL_STEP) return;
    stepSlice(Math.sign(travelled));
    travelled = 0;
  };
}
