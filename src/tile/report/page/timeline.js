// The timeline: which group and times are in view, and what is hovered or chosen.

const NARROWEST_CYCLES = 16;

class Timeline {
  constructor(report, data) {
    this.report = report;
    this.sites = data.sites;
    this.isCut = data.isCut;
    this.groups = readGroups(report, data);
    this.canvas = byId("canvas");
    this.view = { from: 0, to: 1, site: null, hovered: null, flags: byId("flags").value };
    this.onChoice = () => {};
    byId("timeline").hidden = this.groups.size === 0;
    byId("cut").hidden = !data.isCut;
    if (this.groups.size === 0) return;
    byId("group").append(...[...this.groups.keys()].map((number) => new Option(number, number)));
    this.showGroup([...this.groups.keys()][0]);
    this.showAll();
    this.listen();
  }

  listen() {
    listenForGestures(this.canvas, this);
    byId("group").onchange = (event) => this.showGroup(Number(event.target.value));
    byId("flags").onchange = (event) => this.update({ flags: event.target.value });
    byId("zoom-in").onclick = () => this.zoom(2);
    byId("zoom-out").onclick = () => this.zoom(0.5);
    byId("zoom-all").onclick = () => this.showAll();
    new ResizeObserver(() => this.update()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.update());
  }

  update(changes) {
    Object.assign(this.view, changes);
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.draw();
    });
  }

  draw() {
    const { from, to } = this.view;
    const isCrowded = new Painter(this.canvas, this.view).paint(this.report, this.sites);
    const hint = isCrowded ? "Zoom in to see flags. " : "";
    byId("shown").textContent = `${hint}Cycles ${count(from)} to ${count(to)}`;
  }

  showGroup(number) {
    const group = this.groups.get(number);
    const tops = rowTops(group.tracks);
    // All groups have one scale, unless their timelines were cut at different times.
    this.end = Math.max(group.end, this.isCut ? 0 : this.report.cycles, NARROWEST_CYCLES);
    this.canvas.style.height = `${tops.at(-1)}px`;
    byId("group").value = number;
    this.update({ group, tops });
    this.show(this.view.from, this.view.to - this.view.from);
  }

  show(wantedFrom, wantedLength) {
    const length = this.clampLength(wantedLength);
    const from = Math.max(0, Math.min(wantedFrom, this.end - length));
    hideTip();
    this.update({ from, to: from + length, hovered: null });
  }

  clampLength(length) {
    return Math.max(NARROWEST_CYCLES, Math.min(length, this.end));
  }

  showAll() {
    this.show(0, this.end);
  }

  get cyclesPerPixel() {
    return (this.view.to - this.view.from) / (this.canvas.clientWidth - GUTTER - MARGIN);
  }

  timeAt(x) {
    return this.view.from + (x - GUTTER) * this.cyclesPerPixel;
  }

  pan(pixels) {
    this.show(this.timeAt(GUTTER + pixels), this.view.to - this.view.from);
  }

  // The time at x, by default the middle, stays in its place.
  zoom(factor, x) {
    const { from, to } = this.view;
    const fixed = x === undefined ? (from + to) / 2 : this.timeAt(Math.max(x, GUTTER));
    const length = this.clampLength((to - from) / factor);
    this.show(fixed - ((fixed - from) * length) / (to - from), length);
  }

  // The track under the pointer, and the index of its span there or -1.
  find({ offsetX: x, offsetY: y }) {
    const { group, tops } = this.view;
    const track = group.tracks.find(({ row }) => y >= tops[row] && y < tops[row] + ROW);
    const isInside = track && x >= GUTTER;
    return [track, isInside ? spanNear(track, this.timeAt(x), 3 * this.cyclesPerPixel) : -1];
  }

  hover(event) {
    const [track, index] = event ? this.find(event) : [undefined, -1];
    let { hovered } = this.view;
    if (index < 0) hovered = null;
    else if (hovered?.track !== track || hovered.index !== index)
      hovered = { track, index, arrows: arrowsOf(track, index) };
    if (hovered !== this.view.hovered) this.update({ hovered });
    if (hovered) showTip(event, this.describeSpan(hovered));
    else if (track && event.offsetX < GUTTER) showTip(event, this.describeTrack(track));
    else hideTip();
  }

  describeTrack({ core, pipe, totals }) {
    const share = (cycles) => percent(Math.min(cycles / (this.report.cycles || 1), 1));
    return [
      element("strong", `${core} ${pipe}`),
      `Busy ${share(totals.busy_cycles)}, waiting ${share(totals.waiting_cycles)}`,
      counted(totals.instructions, "instruction"),
    ];
  }

  describeSpan({ track, index, arrows }) {
    const site = this.sites[siteAt(track, index)];
    const [start, cycles] = [track.starts[index], track.ends[index] - track.starts[index]];
    const time = micros(cycles / this.report.clock_ghz / 1000);
    const verb = waitsAt(track, index) ? "waits" : "works";
    return [
      element("strong", site.instruction),
      element("code", fullPlace(site.place)),
      `${track.core} ${track.pipe} ${verb} ${counted(cycles, "cycle")} (${time})`,
      element("span.faint", `From cycle ${count(start)}`),
      ...arrows.slice(0, 4).map(({ from, to, id }) =>
        element(
          "span.faint",
          to === track
            ? `Takes flag ${id} from ${from.core} ${from.pipe}`
            : `Sets flag ${id} for ${to.core} ${to.pipe}`,
        ),
      ),
    ];
  }

  pick(event) {
    const [track, index] = event ? this.find(event) : [undefined, -1];
    this.choose(index < 0 ? null : siteAt(track, index));
  }

  // Picks out all runs of a site, or with null or the chosen site none.
  choose(wanted) {
    const site = wanted === this.view.site ? null : wanted;
    byId("selection").replaceChildren(...(site === null ? [] : describeSite(this.sites[site])));
    this.update({ site });
    this.onChoice(site);
  }

  // The index of the site at a place of the program, or -1.
  siteOf({ program_line: line }, text = "") {
    const fits = (site) => site.place.program_line === line && site.instruction.startsWith(text);
    return this.sites.findIndex(fits);
  }

  // Whether a cycle is on the timeline of the group with this number, or else of the one in view.
  covers(cycle, number) {
    const group = this.groups.get(number) ?? this.view.group;
    return group !== undefined && (!this.isCut || cycle <= group.end);
  }

  // Shows the time around a cycle, in the group with this number if there is one.
  reveal(cycle, number) {
    if (this.groups.has(number)) this.showGroup(number);
    const length = Math.min(this.end, 20000);
    this.show(cycle - 0.75 * length, length);
    this.scrollIntoView();
  }

  scrollIntoView() {
    byId("timeline").scrollIntoView({ block: "nearest" });
  }
}

function describeSite({ pipe, instruction, place, runs, cycles }) {
  const cost = `: ${counted(runs, "run")} of ${counted(cycles / (runs || 1), "cycle")} on average`;
  const [what, where] = [instruction, fullPlace(place)].map((text) => element("code", text));
  return [swatch(pipe), what, " at ", where, cost];
}
