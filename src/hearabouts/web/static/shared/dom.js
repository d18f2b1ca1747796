// Building the page. Labels and names only ever go into it as text.

export const $ = (id) => document.getElementById(id);

// Children are nodes or strings. Attributes are set by their HTML names.
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function button(text, onClick, attributes = {}) {
  const node = element("button", { type: "button", ...attributes }, text);
  node.addEventListener("click", onClick);
  return node;
}

// A screen reader repeats a live region whenever its text is set, even to the same words.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Puts each node in the place of the element with its name as `data-slot`.
export function fillSlots(root, nodes) {
  for (const [name, node] of Object.entries(nodes)) root.querySelector(`[data-slot="${name}"]`).replaceWith(node);
}
