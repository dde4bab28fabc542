// The conversation: sending, stopping, replaying and starting anew. One reply runs at a time.

import * as composer from "./composer.js";
import { announce, byId } from "./dom.js";
import { model, modelChoice, refreshModel } from "./model.js";
import { describeEnding, ReplyView } from "./reply-view.js";
import { Reply } from "./reply.js";
import { following, scrollToEnd } from "./scroll.js";
import * as settings from "./settings.js";
import { Turn } from "./turn.js";
import { hasCaughtUp, judge } from "./verdict.js";

let messages = [];
let running = null;

function setRunning(reply) {
  running = reply;
  composer.setBusy(reply !== null);
  for (const button of document.querySelectorAll(".replay")) {
    button.setAttribute("aria-disabled", reply !== null);
  }
}

// Streams a reply into `box`, drawing once a frame at most.
async function run(reply, box, isEnough = () => false) {
  const view = new ReplyView(box, reply);
  let frame = null;
  const draw = () => {
    frame = null;
    following(() => view.update());
  };
  composer.showProblem("");
  setRunning(reply);
  await reply.run(settings.apiKey(), () => {
    frame ??= requestAnimationFrame(draw);
    if (isEnough()) reply.stop();
  });
  cancelAnimationFrame(frame);
  following(() => view.finish(describeEnding(reply, model?.context)));
  setRunning(null);
  if (reply.error?.status === 401) settings.askForKey();
  if (reply.model && (reply.model !== model?.name || !model.context)) refreshModel();
}

async function replay(turn, answer) {
  if (running) return;
  const again = new Reply({ ...answer.request, seed: answer.seed });
  following(() => turn.showVerdict({ kind: "open", words: "Replaying…" }));
  await run(again, turn.replayBox, () => hasCaughtUp(answer, again));
  following(() => turn.showVerdict(judge(answer, again)));
}

async function send(text) {
  const chat = messages;
  const question = { role: "user", content: text };
  const answer = new Reply({ ...modelChoice(), ...settings.makeRequest([...chat, question]) });
  const turn = new Turn(text);
  const finished = run(answer, turn.answerBox);
  scrollToEnd();
  announce("Answering");
  await finished;
  if (chat !== messages) return; // a new chat began meanwhile
  if (answer.isInterrupted && !answer.hasText) {
    turn.remove();
    composer.giveBack(text);
    composer.showProblem(answer.error?.message ?? "");
    scrollToEnd();
    return;
  }
  messages.push(question, { role: "assistant", content: answer.content });
  following(() => turn.offerActions(answer, () => replay(turn, answer)));
  announce(`${answer.content} ${describeEnding(answer, model?.context)}`);
}

function startAnew() {
  running?.stop();
  messages = [];
  byId("turns").replaceChildren();
  composer.showProblem("");
  composer.focus();
  announce("New chat");
}

function applySettings() {
  composer.showProblem("");
  refreshModel();
}

composer.listen({ onSend: send, onStop: () => running?.stop() });
settings.listen({ onSave: applySettings });
byId("new-chat").addEventListener("click", startAnew);
refreshModel();
