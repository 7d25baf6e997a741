// Work that would be lost by leaving the page, or by closing the tab.

const onPage = new Set();
const inTab = new Set();

/** Until `signal` aborts, ask before leaving the page while `isUnsaved()`. */
export function guardPage(isUnsaved, signal) {
  onPage.add(isUnsaved);
  signal.addEventListener("abort", () => onPage.delete(isUnsaved));
}

/** Ask before closing or reloading the tab while `isBusy()`. */
export const guardTab = (isBusy) => inTab.add(isBusy);

const any = (...checks) => checks.some((check) => check());

export const mayLeave = () =>
  !any(...onPage) || confirm("Your corrections are not saved. Leave, and lose them?");

addEventListener("beforeunload", (event) => any(...onPage, ...inTab) && event.preventDefault());
