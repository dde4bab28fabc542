// Finding and making elements. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export const fromTemplate = (id) => byId(id).content.cloneNode(true);

export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// Says something to a screen reader alone.
export function announce(text) {
  byId("announcement").replaceChildren(element("span", text));
}
