// The served model, as the page's header shows it.

import { fetchModel } from "./api.js";
import { byId } from "./dom.js";
import { apiKey, askForKey } from "./settings.js";

const RETRY_MILLISECONDS = 1000;
const STATES = { 401: "Needs an API key", 503: "Loading the model…" };
let retry;

export let model = null;

// A name is often a path, of which only the end fits on a phone or tells models apart.
function show(name, context = "") {
  byId("model").textContent = name.split("/").findLast(Boolean);
  byId("model").title = name;
  byId("context").textContent = context;
}

export async function refreshModel() {
  try {
    model = await fetchModel(apiKey());
    show(model.name, `${model.context.toLocaleString("en")}-token context`);
  } catch (error) {
    model = null;
    show(STATES[error.status] ?? "Waiting for the server…");
    clearTimeout(retry);
    if (error.status === 401) askForKey();
    else retry = setTimeout(refreshModel, RETRY_MILLISECONDS);
  }
}
