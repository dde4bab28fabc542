// The served model, or the choice among several, as the page's header shows it.

import { fetchModels } from "./api.js";
import { byId } from "./dom.js";
import { apiKey, askForKey } from "./settings.js";

const RETRY_MILLISECONDS = 1000;
const STATES = { 401: "Needs an API key", 503: "Loading the model…" };
let retry;

export let model = null;
let models = [];

// The members of a request that choose the model. With only one, the server needs none.
export const modelChoice = () => (models.length > 1 ? { model: byId("models").value } : {});

// A name is often a path, of which only the end fits on a phone or tells models apart.
function show(name, context = "") {
  byId("models").hidden = !model || models.length === 1;
  byId("model").hidden = !byId("models").hidden;
  byId("model").textContent = name.split("/").findLast(Boolean);
  byId("model").title = name;
  byId("context").textContent = context;
}

function choose(name) {
  model = models.find((each) => each.name === name) ?? models[0];
  byId("models").value = model.name;
  show(model.name, model.context ? `${model.context.toLocaleString("en")}-token context` : "");
}

export async function refreshModel() {
  try {
    models = await fetchModels(apiKey());
    const chosen = byId("models").value;
    byId("models").replaceChildren(...models.map(({ name }) => new Option(name, name)));
    choose(chosen);
  } catch (error) {
    model = null;
    show(STATES[error.status] ?? "Waiting for the server…");
    clearTimeout(retry);
    if (error.status === 401) askForKey();
    else retry = setTimeout(refreshModel, RETRY_MILLISECONDS);
  }
}

byId("models").addEventListener("change", (event) => choose(event.target.value));
