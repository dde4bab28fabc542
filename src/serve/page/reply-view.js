// Shows a reply: its reasoning and text as they come, then its ending and figures.

import { element, fromTemplate } from "./dom.js";
import { formatInto } from "./format.js";

const count = (number) => number.toLocaleString("en");
const tokens = (number, kind = "") => `${count(number)} ${kind}token${number === 1 ? "" : "s"}`;
const duration = (time) => (time < 1 ? `${Math.round(time * 1000)} ms` : `${time.toFixed(1)} s`);

function listFigures({ usage, secondsToFirstToken: wait, tokensPerSecond: rate }) {
  if (!usage?.completion_tokens) return [];
  const cached = usage.prompt_tokens_details.cached_tokens;
  return [
    `First token in ${duration(wait)}`,
    tokens(usage.completion_tokens) + (rate ? `, ${rate.toFixed(1)} a second` : ""),
    `${tokens(usage.prompt_tokens, "prompt ")}, ${count(cached)} cached`,
  ];
}

export function describeEnding(reply, context) {
  if (reply.ending === "failed") return reply.error.message;
  if (reply.ending === "stopped") return "Stopped.";
  if (reply.ending !== "length") return reply.hasText ? "" : "The model ended without a word.";
  if (reply.usage.total_tokens >= context) return "Cut off: the model's context is full.";
  return `Cut off at the limit of ${tokens(reply.usage.completion_tokens)}.`;
}

export class ReplyView {
  #container;
  #reply;
  #showText;

  constructor(container, reply) {
    container.replaceChildren(fromTemplate("reply"));
    container.setAttribute("aria-busy", "true");
    this.#container = container;
    this.#reply = reply;
    this.#showText = formatInto(this.#find(".text"));
  }

  update() {
    const { content, reasoning } = this.#reply;
    const thought = this.#find(".reasoning p");
    const added = reasoning.slice(thought.textContent.length);
    if (added) thought.append(added);
    this.#find(".reasoning").hidden = !reasoning;
    this.#showText(content);
  }

  finish(ending) {
    this.update();
    this.#find(".ending").textContent = ending;
    this.#find(".ending").classList.toggle("problem", this.#reply.ending === "failed");
    this.#find(".figures").append(...listFigures(this.#reply).map((text) => element("li", text)));
    this.#container.removeAttribute("aria-busy");
  }

  #find(selector) {
    return this.#container.querySelector(selector);
  }
}
