// NiiVue, showing one slice of an image with its mask. It draws, and lends its pen; the console
// does the interaction.

import { Niivue } from "../vendor/niivue.min.js";

const MIDDLE = [0.5, 0.5, 0.5];
const SAMPLES = 100_000;

export class Slices {
  /** Planes are named by the axis across them: 0 is sagittal, 1 coronal and 2 axial. */
  static async open(canvas, mask, labels, signal) {
    const nv = new Niivue({
      interactive: false,
      isRadiologicalConvention: true,
      sagittalNoseLeft: true,
      isNearestInterpolation: true,
      trustCalMinMax: false,
      crosshairWidth: 0,
      showLegend: false,
      fontColor: [0.8, 0.85, 0.9, 1],
      fontSizeScaling: 0.25,
      loadingText: "",
      logLevel: "error",
      sliceType: 0,
    });
    await nv.attachToCanvas(canvas, false).catch(() => {
      throw new Error("This browser has WebGL 2 switched off, which the viewer needs.");
    });
    signal.addEventListener("abort", () => {
      nv.cleanup();
      nv.gl.getExtension("WEBGL_lose_context")?.loseContext();
    });
    // NiiVue colours only values below 256, so `mask.img` holds the labels' numbers.
    const [values, numbers] = [[0], new Uint8Array(2 ** 16)];
    for (const { value, number } of labels) [values[number], numbers[value]] = [value, number];
    return Object.assign(new Slices(), { nv, maskBytes: mask, values, numbers });
  }

  /** Another image keeps the mask as it has been edited. */
  async load(image) {
    const { nv, mask: edited } = this;
    while (nv.volumes.length) nv.removeVolumeByIndex(nv.volumes.length - 1);
    await nv.loadFromArrayBuffer(image, "image.nii.gz");
    await nv.loadFromArrayBuffer(this.maskBytes, "mask.nii.gz");
    [this.image, this.mask] = nv.volumes;
    this.mask.img.set(edited?.img ?? this.mask.img.map((value) => this.numbers[value]));
    nv.createEmptyDrawing();
    this.maskChanged();
  }

  maskChanged() {
    this.layers = null;
  }

  /** The mask as a gzipped NIfTI file. Its voxels are in the file's order, under its own header. */
  async maskFile() {
    const through = (stream, parts) => new Response(new Blob(parts).stream().pipeThrough(stream));
    const file = await through(new DecompressionStream("gzip"), [this.maskBytes]).arrayBuffer();
    const header = file.slice(0, this.mask.hdr.vox_offset);
    const voxels = this.mask.img.map((number) => this.values[number]);
    return through(new CompressionStream("gzip"), [header, voxels]).blob();
  }

  /** Take the voxels of another such file. */
  async replaceMask(bytes) {
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    const file = await new Response(stream).arrayBuffer();
    const { img, hdr } = this.mask;
    const voxels = new img.constructor(file, hdr.vox_offset, img.length);
    img.set(voxels.map((value) => this.numbers[value]));
    this.maskChanged();
  }

  /** In millimetres: of a slice's pixels, and from one slice to the next. */
  spacing(plane) {
    const sizes = this.image.pixDimsRAS.slice(1, 4).map(Math.abs);
    return { pixel: sizes.toSpliced(plane, 1), step: sizes[plane] };
  }

  get phases() {
    return this.image.nFrame4D;
  }

  /** The plane that the slices were acquired in, and whether others are as sharp. */
  get acquired() {
    const spacing = this.image.pixDimsRAS.slice(1, 4).map(Math.abs);
    const [fine, coarse] = [Math.min(...spacing), Math.max(...spacing)];
    const last = this.image.permRAS.findIndex((axis) => Math.abs(axis) === 3);
    return {
      plane: coarse > 1.2 * spacing[last] ? spacing.indexOf(coarse) : last,
      isIsotropic: coarse < 2 * fine,
    };
  }

  /** The image's least and greatest values, and a window that leaves out only the extremes. */
  get intensities() {
    const { img, global_min: min, global_max: max } = this.image;
    const stride = Math.ceil(img.length / SAMPLES) | 1;
    const sample = Float64Array.from(
      { length: img.length / stride },
      (_, n) => img[n * stride],
    ).sort();
    const [low, high] = [0.005, 0.998].map((share) => sample[Math.floor(share * sample.length)]);
    const range = { min: Math.min(min, low), max: Math.max(max, sample.at(-1)) };
    return low < high ? { ...range, low, high } : { ...range, low: range.min, high: range.max };
  }

  count(plane) {
    return this.image.dimsRAS[plane + 1];
  }

  /** A slice's place as a fraction of the volume. Slices are numbered as the file orders them. */
  depth(plane, slice) {
    const fraction = (slice + 0.5) / this.count(plane);
    return this.image.permRAS[plane] < 0 ? 1 - fraction : fraction;
  }

  /** The slice with most of the mask, and the middle of the mask in it as fractions of the volume. */
  fullest(plane, phase) {
    const [, nx, ny, nz] = this.mask.hdr.dims;
    const axis = Math.abs(this.mask.permRAS[plane]) - 1;
    const sums = Array.from({ length: [nx, ny, nz][axis] }, () => [0, 0, 0, 0]);
    const voxels = this.mask.img.subarray(phase * nx * ny * nz, (phase + 1) * nx * ny * nz);
    for (let at = 0; at < voxels.length; at++) {
      if (!voxels[at]) continue;
      const index = [at % nx, Math.floor(at / nx) % ny, Math.floor(at / (nx * ny)), 1];
      index.forEach((value, n) => (sums[index[axis]][n] += value));
    }
    const best = sums.reduce((a, b) => (b[3] > a[3] ? b : a));
    const middle = best[3] ? best.map((sum) => sum / best[3]) : [nx, ny, nz].map((n) => n >> 1);
    return this.placeOf(plane, middle);
  }

  /** The slice that holds a voxel of the file, or is nearest to it, and the voxel as fractions. */
  placeOf(plane, voxel) {
    const index = (axis) =>
      Math.min(Math.max(voxel[Math.abs(this.mask.permRAS[axis]) - 1], 0), this.count(axis) - 1);
    const focus = [0, 1, 2].map((axis) => this.depth(axis, index(axis)));
    return { focus, slice: Math.round(index(plane)) };
  }

  /** Where a point of the canvas, in CSS pixels, lies in the volume; undefined outside it. */
  locate(x, y) {
    const fractions = this.nv.canvasPos2frac([x, y].map((pixels) => pixels * this.nv.uiData.dpr));
    return fractions[0] < 0 ? undefined : fractions;
  }

  /** The voxel under a point of the canvas, in NiiVue's own order of axes, which is RAS. */
  voxelAt(x, y, { plane, slice }) {
    const fractions = this.locate(x, y);
    if (!fractions) return undefined;
    const index = (share, n) => Math.min(Math.floor(share * this.count(n)), this.count(n) - 1);
    return [...fractions].with(plane, this.depth(plane, slice)).map(index);
  }

  /** Draw a line with NiiVue's pen, on its drawing layer. That holds only the stroke under way. */
  pen(from, to, { plane, size, rgb }) {
    const { nv } = this;
    if (this.ink !== rgb) {
      const [R, G, B] = rgb.map((value) => [0, value]);
      nv.setDrawColormap({ I: [0, 1], R, G, B, A: [0, 255], labels: ["", ""] });
      this.ink = rgb;
    }
    nv.opts.penSize = size;
    nv.drawPenAxCorSag = 2 - plane;
    nv.drawPt(...from, 1);
    nv.drawPenLine(from, to, 1);
    nv.refreshDrawing();
  }

  /** End the stroke, and give the places in `mask.img` that it covers. */
  lift(view) {
    const { nv } = this;
    const places = this.places(view, (at) => nv.drawBitmap[at]);
    nv.drawBitmap.fill(0);
    nv.refreshDrawing(false);
    return places;
  }

  /** The places in `mask.img` of a slice's voxels, or of those that `keep` takes by RAS place. */
  places({ plane, slice, phase }, keep = () => true) {
    const counts = [0, 1, 2].map((axis) => this.count(axis));
    const { permRAS, hdr } = this.mask;
    const strides = [1, hdr.dims[1], hdr.dims[1] * hdr.dims[2]];
    const inFile = (index, axis) =>
      (permRAS[axis] < 0 ? counts[axis] - 1 - index : index) * strides[Math.abs(permRAS[axis]) - 1];
    const start = phase * strides[2] * hdr.dims[3];
    const [across, down] = [0, 1, 2].toSpliced(plane, 1);
    const voxel = MIDDLE.map(() => Math.floor(this.depth(plane, slice) * counts[plane]));
    const places = [];
    for (voxel[down] = 0; voxel[down] < counts[down]; voxel[down]++) {
      for (voxel[across] = 0; voxel[across] < counts[across]; voxel[across]++) {
        const [x, y, z] = voxel;
        if (keep(x + counts[0] * (y + counts[1] * z)))
          places.push(start + inFile(x, 0) + inFile(y, 1) + inFile(z, 2));
      }
    }
    return places;
  }

  draw({ plane, slice, zoom, focus, phase, level, width, opacity, labels }) {
    const { nv, image, mask } = this;
    nv.opts.sliceType = 2 - plane;
    nv.scene.crosshairPos = MIDDLE.with(plane, this.depth(plane, slice));
    // The view moves from the middle of the image to the focus as the zoom goes from one to two.
    const centre = nv.frac2mm(
      MIDDLE.map((middle, n) => middle + (focus[n] - middle) * Math.min(zoom - 1, 1)),
    );
    const middle = nv.frac2mm(MIDDLE);
    nv.scene.pan2Dxyzmm = [...[0, 1, 2].map((n) => middle[n] - zoom * centre[n]), zoom];

    const layers = JSON.stringify([phase, level, width, opacity, labels]);
    if (layers === this.layers) return nv.drawScene();
    this.layers = layers;
    Object.assign(image, {
      frame4D: phase,
      cal_min: level - width / 2,
      cal_max: level + width / 2,
    });
    Object.assign(mask, { frame4D: phase, opacity });
    mask.setColormapLabel(colourTable(labels));
    nv.updateGLVolume();
  }
}

/** Other values are clear. NiiVue never reads a table's first entries, so it starts below zero. */
function colourTable(labels) {
  const I = Array.from({ length: 512 }, (_, place) => place - 256);
  const colours = I.map((value) => labels.find((label) => label.number === value)?.rgb);
  const [R, G, B] = [0, 1, 2].map((n) => colours.map((rgb) => rgb?.[n] ?? 0));
  return { I, R, G, B, A: colours.map((rgb) => (rgb ? 255 : 0)) };
}
