// One run of a request: its text, its timing and how it ended.

import { streamChat } from "./api.js";

// Tokens that arrive closer together than this came in one packet, and tell nothing of speed.
const LEAST_SECONDS_FOR_A_RATE = 0.02;

const now = () => performance.now() / 1000;

export class Reply {
  content = "";
  reasoning = "";
  // "stop" or "length" from the server, "stopped" by the user, or "failed" with `error`.
  ending = null;
  #controller = new AbortController();
  #start;
  #first;
  #last;

  constructor(request) {
    this.request = request;
  }

  get hasText() {
    return this.content !== "" || this.reasoning !== "";
  }

  get isInterrupted() {
    return this.ending === "stopped" || this.ending === "failed";
  }

  get secondsToFirstToken() {
    return this.#first && this.#first.time - this.#start;
  }

  get tokensPerSecond() {
    const seconds = this.#first && this.#last.time - this.#first.time;
    if (!(seconds >= LEAST_SECONDS_FOR_A_RATE)) return undefined;
    return (this.#last.count - this.#first.count) / seconds;
  }

  // Never throws: a failure is one of the endings.
  async run(key, onProgress) {
    const { signal } = this.#controller;
    this.#start = now();
    try {
      for await (const chunk of streamChat(this.request, key, signal)) {
        this.#add(chunk);
        onProgress();
      }
      this.ending ??= "stop";
    } catch (error) {
      this.ending ??= signal.aborted ? "stopped" : "failed";
      if (this.ending === "failed") this.error = error;
      this.stop(); // or the server would go on writing for nobody
    }
  }

  stop() {
    this.#controller.abort();
  }

  #add({ choices: [choice], seed, model, system_fingerprint, usage }) {
    this.content += choice?.delta.content ?? "";
    this.reasoning += choice?.delta.reasoning_content ?? "";
    this.ending ??= choice?.finish_reason ?? null;
    Object.assign(this, { seed, model, fingerprint: system_fingerprint, usage });
    if (usage?.completion_tokens > (this.#last?.count ?? 0)) {
      this.#last = { time: now(), count: usage.completion_tokens };
      this.#first ??= this.#last;
    }
  }
}
