import { button, el, fill } from "../common/dom.js";
import { counted, size } from "../common/format.js";

/**
 * Where a user drops or chooses files or folders. `invitation` is its title and hint while it is
 * empty, and `onChoice` gets the files, each with a `path`.
 */
export function dropzone(invitation, onChoice) {
  const summary = el("div", { role: "status" });
  function choose(all) {
    const files = all.filter((file) => !file.name.startsWith("."));
    for (const file of files) file.path ??= file.webkitRelativePath || file.name;
    const bytes = files.reduce((sum, file) => sum + file.size, 0);
    const named =
      files.length > 3 ? counted(files.length, "file") : files.map((f) => f.name).join(", ");
    const [title, hint] = files.length ? [named, size(bytes)] : invitation;
    fill(summary, el("strong", title), el("p.muted", hint));
    zone.classList.toggle("chosen", files.length > 0);
    remove.hidden = !files.length;
    onChoice(files);
  }
  function picker(text, properties) {
    const input = el("input", { type: "file", hidden: true, ...properties });
    input.onchange = () => {
      choose([...input.files]);
      input.value = "";
    };
    return [button("button", text, () => input.click()), input];
  }
  const remove = button("button.quiet", "Clear", () => choose([]));
  const zone = el(
    "div.dropzone",
    summary,
    el(
      "div.actions",
      picker("Choose files", { multiple: true }),
      picker("Choose a folder", { webkitdirectory: true }),
      remove,
    ),
  );
  zone.ondragover = (event) => {
    event.preventDefault();
    zone.classList.add("over");
  };
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = async (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    const dropped = [...event.dataTransfer.items].map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry ? filesIn(entry) : (item.getAsFile() ?? []);
    });
    choose((await Promise.all(dropped)).flat());
  };
  choose([]);
  return { element: zone, choose };
}

async function filesIn(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [Object.assign(file, { path: entry.fullPath.slice(1) })];
  }
  const reader = entry.createReader();
  const files = [];
  // A reader gives about a hundred entries at a time.
  for (;;) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return files.flat();
    files.push(...(await Promise.all(batch.map(filesIn))));
  }
}
