// Calls to the server. The URLs are relative, so that a proxy may put a prefix before them.
// A seed has 64 bits and a number only 53, so a seed stays a string of digits throughout.

import { readEvents } from "./events.js";

// The message is written for the user. `status` is HTTP's, or 0 if there is none to blame.
export class ApiError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

function explain(status, error) {
  const said = error?.message;
  if (status === 401) return "The server needs its API key. Enter it under Settings.";
  if (status === 429) return "The server is busy with other requests. Try again in a moment.";
  if (!said) return `The server answered with HTTP status ${status}.`;
  const sentence = `${said[0].toUpperCase()}${said.slice(1)}.`;
  if (error.code === "context_length_exceeded") {
    return `This chat no longer fits; a new chat starts afresh. ${sentence}`;
  }
  return status === 503 ? `${sentence} Try again in a moment.` : sentence;
}

// A header holds bytes, one to a character.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

async function call(url, key, options = {}) {
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${asBytes(key)}` }) };
  const response = await fetch(url, { ...options, headers }).catch(() => {
    throw new ApiError("The server cannot be reached. Check that it is running, and try again.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new ApiError(explain(response.status, body?.error), response.status);
}

// Only a model that is loaded tells its context.
export async function fetchModels(key) {
  const response = await call("v1/models", key);
  const { data } = await response.json();
  return data.map((model) => ({ name: model.id, context: model.max_model_len }));
}

function writeBody({ seed, ...request }) {
  // Usage in every chunk gives figures to an answer that is stopped, too.
  const stream_options = { include_usage: true, continuous_usage_stats: true };
  const body = JSON.stringify({ ...request, stream: true, stream_options });
  return seed ? `${body.slice(0, -1)},"seed":${seed}}` : body;
}

function readChunk(data) {
  const chunk = JSON.parse(data);
  if (chunk.error) throw new ApiError(explain(500, chunk.error));
  if (chunk.choices[0]?.finish_reason === "abort") {
    throw new ApiError("The server cut the answer short, for a pause or for new weights.");
  }
  // Quotes inside a string are escaped, so no text can pass for this member.
  return { ...chunk, seed: /"seed"\s*:\s*(-?\d+)/.exec(data)?.[1] };
}

// Yields the chunks of a reply, and throws an ApiError unless the reply is whole.
export async function* streamChat(request, key, signal) {
  const response = await call("v1/chat/completions", key, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: writeBody(request),
    signal,
  });
  let isWhole = false;
  try {
    for await (const data of readEvents(response.body)) {
      if (data === "[DONE]") isWhole = true;
      else yield readChunk(data);
    }
  } catch (error) {
    if (error instanceof ApiError) throw error;
    if (error instanceof SyntaxError) throw new ApiError("The server's reply could not be read.");
  }
  if (!isWhole) throw new ApiError("The connection broke before the answer was complete.");
}
