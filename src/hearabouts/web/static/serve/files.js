// Getting a file from the user, by the file dialog or by dropping it anywhere on the page.

import { $ } from "./shared/dom.js";

export function watchForFiles(onFile, onError) {
  $("choose").addEventListener("click", () => $("file").click());
  $("file").addEventListener("change", ({ target }) => {
    if (target.files.length) onFile(target.files[0]);
    target.value = ""; // so that the same file can be chosen again
  });
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
    });
  }
  document.addEventListener("drop", ({ dataTransfer: { files, items } }) => {
    const folder = [...items].map((item) => item.webkitGetAsEntry()).find((entry) => entry?.isDirectory);
    const advice = "Drop one recording here, or give them all to “hearabouts predict”.";
    if (folder) onError(new Error(`${folder.name} is a folder. ${advice}`));
    else if (files.length > 1) onError(new Error(`These are ${files.length} files. ${advice}`));
    else if (files.length) onFile(files[0]);
  });
}

// A browser reads a file only when it is needed. If it has gone by then, an upload fails as if the server were down,
// or, in Firefox, never ends.
export async function checkReadable(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch (cause) {
    throw new Error(`${file.name} cannot be read. If it has been renamed, moved or changed, choose it again.`, { cause });
  }
}
