// Finding and making elements. Strings only ever become text nodes.
// The page's scripts are joined into one module, so they share their top-level names.

const byId = (id) => document.getElementById(id);

// `kind` is a tag, perhaps with classes: "td.number".
function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

function button(kind, action, ...children) {
  const made = element(kind, ...children);
  made.addEventListener("click", action);
  return made;
}

// Shows lines beside the pointer, and within the window.
function showTip(event, lines) {
  const tip = byId("tip");
  tip.replaceChildren(...lines.map((line) => element("div", line)));
  tip.hidden = false;
  const below = event.clientY + 18;
  const right = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const fits = below + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(8, Math.min(event.clientX + 12, right))}px`;
  tip.style.top = `${fits ? below : event.clientY - tip.offsetHeight - 10}px`;
}

function hideTip() {
  byId("tip").hidden = true;
}
