// The tables of the pipes' utilisation and of the costliest instructions.

const FIRST_INSTRUCTIONS = 8;

function barPart(colour, share) {
  const part = element(`span.${colour}`);
  part.style.width = `${100 * share}%`;
  return part;
}

function showUtilisation(report) {
  for (const [key, busy] of Object.entries(report.utilisation)) {
    const [kind, pipe] = key.split(".");
    const waiting = report.waiting[key];
    if (!report.cores.some(({ core }) => core.startsWith(kind))) continue;
    const bar = element("div.bar", barPart(COLOUR_OF_PIPE[pipe], busy), barPart("wait", waiting));
    byId("utilisation").tBodies[0].append(
      element(
        "tr",
        element("td.whole", element("span.faint", `${kind} `), pipe),
        element("td", bar),
        element("td.number", percent(busy)),
        element("td.number.faint", percent(waiting)),
      ),
    );
  }
}

function showCostliest(report, timeline) {
  const buttons = new Map();
  const rows = report.costliest.map(({ pipe, instruction, place, runs, cycles }, rank) => {
    const site = timeline.siteOf(place, instruction);
    const choose = () => {
      timeline.choose(site);
      timeline.scrollIntoView();
    };
    const name = element("code", `${pipe} ${instruction}`);
    buttons.set(site, button("button.link", choose, swatch(pipe), name));
    const row = element(
      "tr",
      element("td", buttons.get(site), " ", placeCode(place)),
      element("td.number.faint", count(runs)),
      element("td.number", count(cycles)),
    );
    row.hidden = rank >= FIRST_INSTRUCTIONS;
    return row;
  });
  timeline.onChoice = (chosen) => {
    for (const [site, one] of buttons) one.setAttribute("aria-pressed", site === chosen);
  };
  const showRest = () => {
    for (const row of rows) row.hidden = false;
    more.remove();
  };
  const more = button("button.link.faint.small", showRest, `Show all ${rows.length}`);
  byId("costliest").parentElement.hidden = rows.length === 0;
  byId("costliest").tBodies[0].append(...rows);
  if (rows.length > FIRST_INSTRUCTIONS) byId("costliest").after(more);
}
