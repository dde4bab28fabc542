// Draws one group's timeline on a canvas. The cost is one pass over the spans in view, and at most
// a few rectangles for each column of pixels.

const AXIS = 26;
const ROW = 22;
const CORE_GAP = 8;
const GUTTER = 100;
const MARGIN = 10;
const PIXELS_PER_ARROW = 5; // any denser, and arrows would hide the spans

// The top of each track, and then the height of the whole.
function rowTops(tracks) {
  let y = AXIS - CORE_GAP / 2;
  const tops = tracks.map((track, row) => {
    y += track.core === tracks[row - 1]?.core ? ROW : CORE_GAP + (row ? ROW : 0);
    return y;
  });
  return [...tops, y + ROW + CORE_GAP / 2];
}

class Painter {
  // `view` has the group, its `tops`, the times `from` and `to`, and what is picked out.
  constructor(canvas, view) {
    const style = getComputedStyle(canvas);
    this.colour = (name) => style.getPropertyValue(`--${name}`);
    this.view = view;
    this.width = canvas.clientWidth;
    this.height = view.tops.at(-1);
    this.scale = (this.width - GUTTER - MARGIN) / (view.to - view.from);
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = "11px system-ui, sans-serif";
    this.pen.textBaseline = "middle";
  }

  // Far-off ends are pulled in, since a canvas loses huge coordinates.
  x(time) {
    return Math.max(-1e6, Math.min(GUTTER + (time - this.view.from) * this.scale, 1e6));
  }

  fill(colour, x, y, width, height) {
    this.pen.fillStyle = this.colour(colour);
    this.pen.fillRect(x, y, width, height);
  }

  write(colour, text, x, y, align = "left") {
    this.pen.fillStyle = this.colour(colour);
    this.pen.textAlign = align;
    this.pen.fillText(text, x, y);
  }

  // Returns whether the flags in view were too many to draw.
  paint(report, sites) {
    const { pen, view } = this;
    this.labels();
    this.axis(report.clock_ghz * 1000);
    pen.beginPath();
    pen.rect(GUTTER, 0, this.width - GUTTER - MARGIN + 4, this.height);
    pen.clip();
    for (const track of view.group.tracks) this.track(track, sites);
    const arrows = view.flags === "none" ? [] : this.arrowsInView();
    pen.globalAlpha = view.hovered ? 0.2 : 0.55;
    this.arrows(arrows ?? [], 1);
    pen.globalAlpha = 1;
    if (view.hovered) this.outline(view.hovered);
    for (const finding of report.findings) this.finding(finding);
    return arrows === null;
  }

  labels() {
    const { tracks } = this.view.group;
    for (const { core, pipe, row } of tracks) {
      const y = this.view.tops[row];
      if (core !== tracks[row - 1]?.core) {
        this.fill("line", 0, y - CORE_GAP / 2, this.width, 1);
        this.write("ink", core, 8, y + ROW / 2);
      }
      this.write("faint", pipe, GUTTER - 8, y + ROW / 2, "right");
    }
  }

  axis(cyclesPerUs) {
    const least = 90 / this.scale / cyclesPerUs;
    const decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= least);
    const digits = Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
    this.write("faint", "µs, modelled", 8, AXIS / 2);
    for (let n = Math.ceil(this.view.from / cyclesPerUs / step); ; n++) {
      const x = Math.round(this.x(n * step * cyclesPerUs));
      if (!(x <= this.width - MARGIN)) break;
      this.fill("line", x, 6, 1, this.height);
      if (x < this.width - 40) this.write("faint", (n * step).toFixed(digits), x + 4, AXIS / 2);
    }
  }

  // Spans under two pixels are summed by column, so that a column's height shows how busy it is.
  track(track, sites) {
    const { pen, view } = this;
    const y = view.tops[track.row];
    const colours = [COLOUR_OF_PIPE[track.pipe], "wait"].map(this.colour);
    const columns = [0, 1, 2].map(() => new Float32Array(this.width + 2)); // lit, dimmed, waiting
    for (let i = firstAfter(track, view.from); track.starts[i] < view.to; i++) {
      const left = Math.max(this.x(track.starts[i]), GUTTER);
      const right = Math.min(this.x(track.ends[i]), this.width - MARGIN);
      const isDim = view.site !== null && view.site !== siteAt(track, i);
      const waits = waitsAt(track, i);
      if (right - left < 2) {
        const sums = columns[waits ? 2 : Number(isDim)];
        for (let x = Math.floor(left); x < right; x++)
          sums[x] += Math.min(right, x + 1) - Math.max(left, x);
        continue;
      }
      const width = right - left - (right - left > 4 ? 1 : 0);
      pen.globalAlpha = isDim ? 0.25 : 1;
      pen.fillStyle = colours[Number(waits)];
      if (waits) pen.fillRect(left, y + ROW / 2 - 1, width, 3);
      else pen.fillRect(left, y + 2, width, ROW - 4);
      if (!waits && width > 26) this.caption(sites[siteAt(track, i)].instruction, left, y, width);
    }
    this.columns(columns, colours, y);
  }

  columns([lit, dimmed, waiting], [work, wait], y) {
    const { pen } = this;
    const bars = (sums, colour, alpha, place) => {
      pen.fillStyle = colour;
      pen.globalAlpha = alpha;
      sums.forEach((sum, x) => sum > 0 && place(x, Math.max(3, Math.min(sum, 1) * (ROW - 4))));
    };
    const standing = (x, height) => pen.fillRect(x, y + ROW - 2 - height, 1, height);
    const all = dimmed.map((sum, x) => sum && sum + lit[x]);
    bars(waiting, wait, 1, (x) => pen.fillRect(x, y + ROW / 2 - 1, 1, 3));
    bars(all, work, 0.25, standing);
    bars(lit, work, 1, standing);
  }

  caption(text, x, y, width) {
    const choices = [text, text.replace(/ \w+\[.*\]/, ""), text.split(/[ _]/)[0]];
    const fitting = choices.find((choice) => this.pen.measureText(choice).width < width - 6);
    if (fitting) this.write("on-colour", fitting, x + 4, y + ROW / 2 + 0.5);
  }

  // Null if there are too many. A flag that held a pipe passes at the moment when it is set.
  arrowsInView() {
    const { group, from, to, flags } = this.view;
    const found = [];
    for (const arrow of group.arrows) {
      if (arrow.end < from || arrow.start > to) continue;
      if (flags === "holding" && arrow.end > arrow.start) continue;
      if (found.push(arrow) * PIXELS_PER_ARROW > this.width) return null;
    }
    return found;
  }

  arrows(arrows, lineWidth) {
    const { pen, view } = this;
    pen.strokeStyle = pen.fillStyle = this.colour("ink");
    pen.lineWidth = lineWidth;
    for (const { from, to, start, end } of arrows) {
      const down = Math.sign(to.row - from.row);
      const [x0, y0] = [this.x(start), view.tops[from.row] + ROW / 2 + down * 4];
      const [x1, y1] = [this.x(end), view.tops[to.row] + ROW / 2 - down * 4];
      const bend = y1 - down * Math.min(Math.abs(y1 - y0), 14);
      pen.beginPath();
      pen.moveTo(x0, y0);
      pen.bezierCurveTo(x0, bend, x1, bend, x1, y1 - down * 4);
      pen.stroke();
      pen.beginPath();
      pen.moveTo(x1, y1);
      pen.lineTo(x1 - 2.5, y1 - down * 5);
      pen.lineTo(x1 + 2.5, y1 - down * 5);
      pen.fill();
    }
  }

  outline({ track, index, arrows }) {
    const [left, right] = [this.x(track.starts[index]), this.x(track.ends[index])];
    this.arrows(arrows, 1.5);
    this.pen.strokeRect(left, this.view.tops[track.row] + 2, Math.max(right - left, 1), ROW - 4);
  }

  finding({ fault, cycle }) {
    const x = this.x(cycle);
    const width = this.pen.measureText(fault).width + 10;
    const left = x - width < GUTTER ? x : x - width;
    if (cycle < this.view.from || cycle > this.view.to) return;
    this.fill("danger", x - 1, 4, 2, this.height);
    this.fill("danger", left, 4, width, AXIS - 8);
    this.write("raised", fault, left + 5, AXIS / 2);
  }
}
