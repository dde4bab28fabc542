// The settings, their dialog, and the request that they make of a conversation.

import { byId } from "./dom.js";

const NUMBERS = ["temperature", "top_p", "max_tokens"];
const NAMES = ["system", ...NUMBERS, "seed", "key"];
const dialog = byId("settings");
const form = dialog.querySelector("form");

// A browser that is set to keep nothing throws at the mere mention of its storage.
function withStorage(name, use) {
  try {
    return use(name === "key" ? sessionStorage : localStorage, `isotile.${name}`);
  } catch {
    return null;
  }
}

const load = (name) => withStorage(name, (storage, item) => storage.getItem(item)) ?? "";
const values = Object.fromEntries(NAMES.map((name) => [name, load(name)]));

function save() {
  for (const name of NAMES) {
    const value = (values[name] = form.elements[name].value.trim());
    withStorage(name, (storage, item) =>
      value ? storage.setItem(item, value) : storage.removeItem(item),
    );
  }
}

function readSeed(text) {
  const seed = /^-?\d+$/.test(text) ? BigInt(text) : null;
  return seed !== null && seed >= -(2n ** 63n) && seed < 2n ** 64n ? String(seed) : undefined;
}

function checkSeed() {
  const text = form.elements.seed.value.trim();
  const isSound = !text || readSeed(text);
  form.elements.seed.setCustomValidity(isSound ? "" : "Give a whole number of at most 64 bits.");
}

function open() {
  for (const name of NAMES) form.elements[name].value = values[name];
  byId("key-problem").textContent = "";
  checkSeed();
  dialog.showModal();
}

// Chromium gives the focus back to a text box without its caret, and typing would go nowhere.
function close() {
  dialog.close();
  const focused = document.activeElement;
  focused.blur();
  focused.focus();
}

export function listen({ onSave }) {
  byId("open-settings").addEventListener("click", open);
  byId("cancel-settings").addEventListener("click", close);
  dialog.addEventListener("cancel", close);
  form.elements.seed.addEventListener("input", checkSeed);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    save();
    close();
    onSave();
  });
}

export function askForKey() {
  if (!dialog.open) open();
  byId("key-problem").textContent = values.key
    ? "The server does not accept this key."
    : "This server needs an API key.";
  form.elements.key.focus();
  form.elements.key.select();
}

export const apiKey = () => values.key;

export function makeRequest(messages) {
  const system = values.system ? [{ role: "system", content: values.system }] : [];
  const request = { messages: [...system, ...messages], seed: readSeed(values.seed) };
  for (const name of NUMBERS) if (values[name]) request[name] = Number(values[name]);
  return request;
}
