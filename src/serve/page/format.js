// A little of Markdown: paragraphs, headings, fenced code, inline code and bold.
// There are no links or images, so a model's text can neither lead anywhere nor fetch anything.

import { element } from "./dom.js";

const FENCE = /^(\s*)(`{3,})([^`]*)$/;
const HEADING = /^#{1,6} +(?=\S)/;
const SPAN = /(`[^`\n]+`|\B\*\*[^\s*](?:[^\n*]*[^\s*])?\*\*)/;

// A fence that is still open runs to the end, as it must while the text arrives.
function splitBlocks(text) {
  const blocks = [];
  let open = null;
  for (const line of text.split(/\r?\n/)) {
    const [, indent, ticks, language] = FENCE.exec(line) ?? [];
    if (open?.tag === "pre") {
      if (ticks?.length >= open.ticks.length && !language.trim()) open = null;
      else open.lines.push(line.startsWith(open.indent) ? line.slice(open.indent.length) : line);
    } else if (ticks) {
      blocks.push((open = { tag: "pre", lines: [], indent, ticks }));
    } else if (HEADING.test(line)) {
      blocks.push({ tag: "h3", lines: [line.replace(HEADING, "")] });
      open = null;
    } else if (!line.trim()) {
      open = null;
    } else {
      if (!open) blocks.push((open = { tag: "p", lines: [] }));
      open.lines.push(line);
    }
  }
  return blocks.map(({ tag, lines }) => ({ tag, text: lines.join("\n") }));
}

function makeSpans(text) {
  return text.split(SPAN).map((piece, i) => {
    if (i % 2 === 0) return piece;
    if (piece.startsWith("`")) return element("code", piece.slice(1, -1));
    return element("strong", ...makeSpans(piece.slice(2, -2)));
  });
}

function makeBlock({ tag, text }) {
  if (tag === "pre") return element("pre", element("code", text));
  return Object.assign(element(tag, ...makeSpans(text)), { dir: "auto" });
}

// Returns a function that shows a growing text in `container`. Blocks that have not changed are
// left alone, so that the user can select from them meanwhile.
export function formatInto(container) {
  let shown = [];
  return (text) => {
    const blocks = splitBlocks(text);
    const isSame = (i) => blocks[i]?.tag === shown[i].tag && blocks[i].text === shown[i].text;
    let kept = 0;
    while (kept < shown.length && isSame(kept)) kept++;
    for (let i = kept; i < shown.length; i++) container.lastChild.remove();
    container.append(...blocks.slice(kept).map(makeBlock));
    shown = blocks;
  };
}
