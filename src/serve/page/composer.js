// The box that the user writes in, with Send, Stop and the line for problems.

import { byId } from "./dom.js";

// Safari ends a composition before it reports the key that ended it, but marks that key.
const isComposing = (event) => event.isComposing || event.keyCode === 229;

const [form, box, send, stop] = ["composer", "message", "send", "stop"].map(byId);

function fit() {
  form.style.minHeight = `${form.offsetHeight}px`; // or measuring would scroll the conversation
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
  form.style.minHeight = "";
}

function setText(text) {
  box.value = text;
  fit();
}

export function listen({ onSend, onStop }) {
  box.addEventListener("input", fit);
  window.addEventListener("resize", fit);
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const text = box.value;
    if (send.hidden || !text.trim()) return;
    setText("");
    onSend(text);
  });
  // Stop takes the place of Send, where the second half of a double click would land.
  stop.addEventListener("click", (event) => event.detail < 2 && onStop());
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !isComposing(event) && !byId("settings").open) onStop();
  });
}

export function focus() {
  box.focus();
}

export function setBusy(isBusy) {
  if (form.contains(document.activeElement)) focus();
  send.hidden = isBusy;
  stop.hidden = !isBusy;
}

// Returns a message that got no answer, ahead of whatever has been typed since.
export function giveBack(text) {
  setText(box.value ? `${text}\n\n${box.value}` : text);
}

export function showProblem(text) {
  byId("problem").textContent = text;
}
