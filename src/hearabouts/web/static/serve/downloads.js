// Saving the timeline or the events in the formats of `predict` and `detect`.

import { element } from "./shared/dom.js";

// `current()` gives the recording's name, and its rows as text in each format.
export function offerDownloads(buttons, current) {
  buttons.addEventListener("click", ({ target: { dataset } }) => {
    if (!dataset.format) return;
    const { name, texts } = current();
    const href = URL.createObjectURL(new Blob([texts[dataset.format]]));
    element("a", { href, download: name + dataset.suffix }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  });
}
