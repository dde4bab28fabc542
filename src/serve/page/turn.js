// The elements of one question, its answer and the answer's replay.

import { copyText } from "./clipboard.js";
import { announce, byId, fromTemplate } from "./dom.js";

export class Turn {
  #root = fromTemplate("turn").firstElementChild;

  constructor(question) {
    this.#find(".question").textContent = question;
    byId("turns").append(this.#root);
  }

  get answerBox() {
    return this.#find(".answer");
  }

  get replayBox() {
    return this.#find(".rerun > div");
  }

  offerActions(answer, onReplay) {
    this.#find(".seed").textContent = answer.seed;
    this.#find(".copy").onclick = () => this.#copy(answer.content || answer.reasoning);
    this.#find(".replay").onclick = onReplay;
    this.#find(".actions").hidden = false;
  }

  // The replay's own text is folded away only if it holds nothing new.
  showVerdict({ kind, words }) {
    Object.assign(this.#find(".rerun"), { hidden: false, open: kind !== "same" });
    this.#find(".rerun").dataset.kind = kind;
    this.#find(".verdict").textContent = words;
    announce(words);
  }

  remove() {
    this.#root.remove();
  }

  async #copy(text) {
    const button = this.#find(".copy");
    button.textContent = (await copyText(text)) ? "Copied" : "Not copied";
    announce(button.textContent);
    setTimeout(() => (button.textContent = "Copy"), 1500);
  }

  #find(selector) {
    return this.#root.querySelector(selector);
  }
}
