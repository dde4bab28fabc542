// Whether a replay gave the same text as the answer that it repeats.

const PARTS = ["reasoning", "content"];

const beginsWith = (whole, start) => PARTS.every((part) => whole[part].startsWith(start[part]));

// An answer that was interrupted leaves nothing to compare past its end.
export const hasCaughtUp = (answer, replay) => answer.isInterrupted && beginsWith(replay, answer);

function describeDifference(answer, replay) {
  const part = PARTS.find((name) => answer[name] !== replay[name]);
  const [ours, theirs] = [[...answer[part]], [...replay[part]]];
  let same = 0;
  while (ours[same] === theirs[same]) same++;
  const place = `character ${same + 1}${part === "reasoning" ? " of the reasoning" : ""}`;
  const cause = answer.fingerprint === replay.fingerprint ? "" : "; the server's model has changed";
  return `Replay differs from ${place}${cause}`;
}

export function judge(answer, replay) {
  if (hasCaughtUp(answer, replay)) {
    return { kind: "same", words: "Replay is identical, as far as the answer went" };
  }
  if (replay.isInterrupted && beginsWith(answer, replay)) {
    return { kind: "open", words: `Replay ${replay.ending} before its end` };
  }
  if (PARTS.every((part) => answer[part] === replay[part])) {
    return { kind: "same", words: "Replay is identical" };
  }
  return { kind: "different", words: describeDifference(answer, replay) };
}
