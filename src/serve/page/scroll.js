// Keeps the end of the conversation in view, unless the user has scrolled up from it.

import { byId } from "./dom.js";

const SLACK_PIXELS = 4;
const scroller = byId("scroller");
let isFollowing = true;
let lastTop = 0;

function notePosition() {
  const { scrollTop, scrollHeight, clientHeight } = scroller;
  if (scrollHeight - clientHeight - scrollTop <= SLACK_PIXELS) isFollowing = true;
  else if (scrollTop < lastTop) isFollowing = false;
  lastTop = scrollTop;
}

export function scrollToEnd() {
  isFollowing = true;
  scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
}

// Makes a change that may lengthen the conversation.
export function following(change) {
  notePosition();
  change();
  if (isFollowing) scrollToEnd();
}
