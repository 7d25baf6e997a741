// Correcting the mask on show: a brush, an eraser, clearing a structure from a slice, and undo.

import { button, el, field, select } from "../common/dom.js";
import { words } from "../common/format.js";
import { slider } from "./viewer.js";

const ERASER_RGB = [255, 255, 255];
const TOOLS = [
  ["move", "Move", "v"],
  ["brush", "Brush", "b"],
  ["eraser", "Eraser", "e"],
];

/** `onEdit` is called whenever the edits change. */
export function openEditor(viewer, labels, onEdit) {
  const { screen, slices, view, keys, change } = viewer;
  let edits = []; // Each has where it was made, its `places` in the mask, and their new `value`.
  let tool = "move";
  let isLocked = false;
  const structure = select(labels.map(({ name }, index) => [index, words(name)]));
  const label = () => labels[structure.selectedIndex];

  function write(edit) {
    const { img } = slices.mask;
    edit.before = edit.places.map((at) => img[at]);
    edit.places.forEach((at) => (img[at] = edit.value));
  }
  function refresh() {
    undoButton.disabled = !edits.length;
    slices.maskChanged();
    change({ showsMask: true });
    onEdit();
  }
  /** Give `value` to those of `places` whose present value it `may` replace. */
  function apply({ plane, slice, phase }, candidates, value, may) {
    const { img } = slices.mask;
    const places = candidates.filter((at) => img[at] !== value && may(img[at]));
    if (places.length && !isLocked) {
      edits.push({ plane, slice, phase, places, value });
      write(edits.at(-1));
    }
    refresh();
  }
  function revert() {
    const { places, before } = edits.pop();
    places.forEach((at, n) => (slices.mask.img[at] = before[n]));
  }
  function undo() {
    if (!edits.length || isLocked) return;
    const { plane, slice, phase } = edits.at(-1);
    viewer.showPhase(phase);
    if (plane === view.plane) change({ slice });
    revert();
    refresh();
  }
  const clear = () => apply(view, slices.places(view), 0, (old) => old === label().number);
  // A structure that is hidden is safe from the brush and the eraser.
  const isShown = (value) => !value || view.labels.some((one) => one.number === value);

  let stroke;
  function draw({ offsetX: x, offsetY: y }) {
    const voxel = slices.voxelAt(x, y, stroke);
    if (voxel) slices.pen(stroke.last ?? voxel, voxel, stroke);
    stroke.last = voxel;
  }
  screen.onpointerdown = (event) => {
    if (tool === "move" || event.button !== 0 || event.shiftKey) return;
    viewer.showPhase();
    const { rgb, number } = tool === "brush" ? label() : { rgb: ERASER_RGB, number: 0 };
    stroke = { ...view, rgb, value: number, size: size.input.valueAsNumber };
    view.isDrawing = true;
    screen.setPointerCapture(event.pointerId);
    draw(event);
  };
  screen.addEventListener("pointermove", (event) => {
    if (stroke) draw(event);
    showTip(event);
  });
  screen.onlostpointercapture = () => {
    if (!stroke) return;
    view.isDrawing = false;
    apply(stroke, slices.lift(stroke), stroke.value, isShown);
    stroke = undefined;
  };

  const tip = el("div.tip");
  function showTip({ offsetX: x, offsetY: y }) {
    const [here, near] = [slices.locate(x, y), slices.locate(x + 1, y + 1)];
    tip.hidden = tool === "move" || !here || !near;
    if (tip.hidden) return;
    const [width, height] = [0, 1, 2]
      .toSpliced(view.plane, 1)
      .map((n) => size.input.valueAsNumber / slices.count(n) / Math.abs(near[n] - here[n]));
    Object.assign(tip.style, {
      left: `${x}px`,
      top: `${y}px`,
      width: `${width}px`,
      height: `${height}px`,
    });
  }
  screen.onpointerleave = () => (tip.hidden = true);

  const size = slider("Brush size", (pixels) => `${pixels} px`, { min: 1, max: 21, step: 2 });
  size.input.oninput = () => size.show(size.input.valueAsNumber);
  size.show(3);
  function choose(name) {
    tool = screen.dataset.tool = name;
    toolButtons.forEach((one, n) => (one.ariaPressed = String(TOOLS[n][0] === name)));
  }
  const toolButtons = TOOLS.map(([name, text, key]) => {
    keys[key] = () => choose(name);
    return button("button", text, keys[key], { title: `Key: ${key.toUpperCase()}` });
  });
  const undoButton = button("button", "Undo", undo, { title: "Key: Ctrl+Z", disabled: true });
  keys["Control+z"] = undo;
  choose("move");
  tip.hidden = true;
  screen.append(tip);
  screen.before(
    el(
      "div.controls.tools",
      el("div.actions", toolButtons),
      field("Structure", structure),
      size.element,
      el("div.actions", button("button", "Clear from slice", clear), undoButton),
    ),
  );

  return {
    editedPhases: () => edits.map(({ phase }) => phase),
    /** While a mask is being saved, an edit would be in neither it nor the next. */
    lock: (is) => (isLocked = is),
    saved() {
      edits = [];
      refresh();
    },
    discard() {
      while (edits.length) revert();
      refresh();
    },
    /** Take another mask, and make the same edits to it. */
    async rebase(bytes) {
      await slices.replaceMask(bytes);
      edits.forEach(write);
      refresh();
    },
  };
}
