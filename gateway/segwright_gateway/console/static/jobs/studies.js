// Which of some dropped files belong together. In doubt they stay together, since the server
// refuses a mixture, and would segment a part.

import { TABLES } from "../common/tables.js";

const HEADER_BYTES = 65_536;
const STUDY_UID = /\x20\0\r\0(?:UI..|..\0\0)([0-9.]{3,64})/gs;
const DATA_SUFFIX = /\.(img|z?raw)(\.gz)?$/i; // The voxels, where a header has a file of its own.

const folderOf = (file) => file.path.replace(/[^/]*$/, "");
const groups = (items, key) => [...Map.groupBy(items, key).values()];
const isZip = (file) => /\.zip$/i.test(file.name);
const suffixOf = ({ name }) =>
  TABLES.suffixes.find((suffix) => name.toLowerCase().endsWith(suffix)) ??
  name.match(DATA_SUFFIX)?.[0];
const stemOf = (file) => file.path.slice(0, -suffixOf(file).length);

/** Resolves to a list of studies, each a list of files. `channels` are the model's. */
export async function studiesIn(files, channels) {
  if (files.length <= channels.length) return files.length ? [files] : [];
  const others = files.filter((file) => !isZip(file) && !suffixOf(file));
  const dicom = await dicomStudies(others);
  // Converted copies and masks often lie beside DICOM, and are ignored there.
  const homes = new Set(dicom.flat().map(folderOf).filter(Boolean));
  const isApart = (file) => !homes.has(folderOf(file));
  const volumes = files.filter((file) => suffixOf(file) && isApart(file));
  const zips = files.filter(isZip).map((file) => [file]);
  const studies = [...dicom, ...zips, ...volumeStudies(volumes, channels)];
  return studies.length > 1 ? studies : [files];
}

/** Folders are one study if they give one Study Instance UID, as the series of a study do. */
async function dicomStudies(files) {
  const folders = groups(files, folderOf);
  const uids = await Promise.all(folders.map(studyUid));
  const scans = folders.filter((_, n) => uids[n] !== undefined);
  if (uids.includes("")) return [files];
  return groups(scans, (folder) => uids[folders.indexOf(folder)]).map((study) => study.flat());
}

/** "" for DICOM in which none is found, and undefined for a folder without DICOM. */
async function studyUid(folder) {
  for (const file of folder.filter(({ name }) => name.toUpperCase() !== "DICOMDIR")) {
    const text = new TextDecoder("latin1").decode(await file.slice(0, HEADER_BYTES).arrayBuffer());
    // Earlier matches are references to other studies.
    if (text.startsWith("DICM", 128) || /^[\x02\x08]\0/.test(text))
      return [...text.matchAll(STUDY_UID)].at(-1)?.[1] ?? "";
  }
}

/** By name less the channel's, or else by folder, if that gives each study all of its channels. */
function volumeStudies(files, channels) {
  const images = groups(files, stemOf);
  const channelWords = new Set(channels.map((name) => name.toLowerCase()));
  const caseOf = ([file]) =>
    stemOf(file)
      .toLowerCase()
      .replace(/_\d{4}$/, "")
      .replace(/[a-z0-9]+/g, (word) => (channelWords.has(word) ? "" : word));
  const ways = [(image) => image, caseOf, ([file]) => folderOf(file)];
  const isWhole = (studies) => studies.every((study) => study.length === channels.length);
  const studies = ways.map((key) => groups(images, key)).find(isWhole) ?? [images];
  return studies.map((study) => study.flat());
}
