// The viewer's controls: sliders, keys, the wheel and playing a cine.

import { report, send } from "./api.js";
import { el, field, fill, select } from "./dom.js";
import { significant, words } from "./format.js";
import { Slices } from "./slices.js";

const BEAT_MS = 1200;
const WHEEL_STEP = 40;
const HELP = "Scroll or press ↑ ↓ for slices, M for the mask.";
const CINE_HELP = " Press ← → for phases, Space to play.";

export async function openViewer(stage, { job, labels, channels, onPhase, signal }) {
  if (!job.files.includes("mask.nii.gz")) throw new Error("This job did not ask for a NIfTI mask.");
  const bytes = async (path) => (await send(`jobs/${job.id}/${path}`)).arrayBuffer();
  const [image, mask] = await Promise.all([bytes("image"), bytes("files/mask.nii.gz")]);
  if (signal.aborted) return undefined;
  const canvas = el("canvas");
  const caption = el("div.caption");
  const screen = el(
    "div.screen",
    { tabIndex: 0, role: "application", ariaLabel: "Image viewer" },
    canvas,
    caption,
  );
  fill(stage, screen);
  const slices = await Slices.open(canvas, mask, signal);
  await slices.load(image);

  const keyPhases = job.result.key_phases;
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

  let frame;
  function change(changes) {
    Object.assign(view, changes);
    frame ??= requestAnimationFrame(() => {
      frame = undefined;
      if (signal.aborted) return;
      slices.draw({ ...view, opacity: view.showsMask ? view.opacity : 0 });
      for (const [name, control] of Object.entries(sliders)) control.show(view[name]);
      const moment = words(keyPhases.find((one) => one.number === view.phase)?.title ?? "");
      fill(caption, [moment, !view.showsMask && "Mask hidden"].filter(Boolean).join(" · "));
      onPhase(view.phase);
    });
  }
  function showPlane(plane) {
    sliders.slice.input.max = slices.count(plane) - 1;
    change({ plane, ...slices.fullest(plane, view.phase) });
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
    fill(play, isPlaying ? "Pause" : "Play");
  }
  signal.addEventListener("abort", () => setPlaying(false));

  const isCine = slices.phases > 1;
  listen(
    screen,
    {
      ArrowUp: () => stepSlice(-1),
      ArrowDown: () => stepSlice(1),
      ArrowLeft: () => stepPhase(-1),
      ArrowRight: () => stepPhase(1),
      " ": () => setPlaying(isCine && !timer),
      m: () => change({ showsMask: !view.showsMask }),
    },
    stepSlice,
  );
  screen.onpointermove = ({ buttons, offsetX: x, offsetY: y, movementX, movementY }) => {
    const [from, to] =
      buttons && view.zoom > 1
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
      isCine && [phase.element, play],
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
  return { showPhase: (phase) => change({ phase }), showLabels: (labels) => change({ labels }) };
}

function slider(name, describe, range = {}) {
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

function listen(screen, keys, stepSlice) {
  screen.onkeydown = (event) => {
    const act = keys[event.key] ?? keys[event.key.toLowerCase()];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  };
  // A touchpad sends many small movements where a wheel sends one.
  let travelled = 0;
  screen.onwheel = (event) => {
    event.preventDefault();
    travelled += event.deltaY;
    if (Math.abs(travelled) < WHEEL_STEP) return;
    stepSlice(Math.sign(travelled));
    travelled = 0;
  };
}
