// The timeline's data, sorted into groups and their tracks: one for each pipe of each core.
// Times are in cycles. A track's spans ascend and never overlap.

// Returns a Map from a group's number to {tracks, arrows, end}.
function readGroups(report, { spans, arrows, pipes, ticksPerCycle }) {
  const groups = new Map();
  const tracks = [];
  report.cores.forEach((core, index) => {
    if (!groups.has(core.group)) groups.set(core.group, { tracks: [], arrows: [], end: 0 });
    const group = groups.get(core.group);
    for (const [pipe, totals] of Object.entries(core.pipes)) {
      const track = { group, core: core.core, pipe, totals, starts: [], ends: [], codes: [] };
      track.row = group.tracks.push(track) - 1;
      tracks[index * pipes.length + pipes.indexOf(pipe)] = track;
    }
  });
  for (let i = 0, start = 0; i < spans.length; i += 4) {
    const track = tracks[spans[i]];
    start += spans[i + 1];
    const end = (start + spans[i + 2]) / ticksPerCycle;
    track.starts.push(start / ticksPerCycle);
    track.ends.push(end);
    track.codes.push(spans[i + 3]);
    track.group.end = Math.max(track.group.end, end);
  }
  for (let i = 0, start = 0; i < arrows.length; i += 5) {
    const from = tracks[arrows[i]];
    start += arrows[i + 1];
    from.group.arrows.push({
      from,
      to: tracks[arrows[i + 2]],
      start: start / ticksPerCycle,
      end: (start + arrows[i + 3]) / ticksPerCycle,
      id: arrows[i + 4],
    });
  }
  return groups;
}

const siteAt = (track, index) => track.codes[index] >> 1;
const waitsAt = (track, index) => (track.codes[index] & 1) === 1;

// The index of the first span that ends after this time, or else the number of spans.
function firstAfter(track, time) {
  let [low, high] = [0, track.ends.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (track.ends[middle] > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

// The span at this time, or else the nearest within `slack`, or -1.
function spanNear(track, time, slack) {
  const next = firstAfter(track, time);
  const ahead = (track.starts[next] ?? Infinity) - time;
  const behind = time - (track.ends[next - 1] ?? -Infinity);
  if (Math.min(ahead, behind) > slack) return -1;
  return ahead <= behind ? next : next - 1;
}

// The flags that a span waited for or that let it begin, and those that its end set.
function arrowsOf(track, index) {
  const [start, end] = [track.starts[index], track.ends[index]];
  const waits = waitsAt(track, index);
  return track.group.arrows.filter(
    (arrow) =>
      (arrow.to === track && arrow.end === (waits ? end : start)) ||
      (arrow.from === track && arrow.start === end && !waits),
  );
}
