// The top of the page: the launch, the findings, the main figures and the bottleneck.

function showOverview(report, timeline) {
  document.title = `${report.kernel} on ${report.chip}`;
  byId("kernel").textContent = report.kernel;
  byId("launch").textContent = [
    report.chip,
    `grid ${report.grid.map(count).join(" × ")}`,
    counted(report.groups, "group"),
    counted(report.cores.length, "core"),
  ].join(" · ");
  const items = report.findings.map((finding) => findingItem(finding, timeline));
  if (report.failure !== null)
    items.push(element("li", element("strong", "failure"), element("p", report.failure)));
  byId("findings").append(...items);
  byId("figures").append(...figures(report, items.length));
  byId("bottleneck").textContent = items.length
    ? "The figures cover the run only until it stopped."
    : report.bottleneck.text;
}

function findingItem({ fault, message, places, cycle }, timeline) {
  const group = Number(/ of group (\d+)/.exec(message)?.[1]);
  const reveal = button("button", () => timeline.reveal(cycle, group), "Show on the timeline");
  reveal.hidden = !timeline.covers(cycle, group);
  const lines = places.map((place) => {
    const site = timeline.sites[timeline.siteOf(place)];
    const instruction = site ? [element("code.faint", site.instruction)] : [];
    return element("div.place", element("code", fullPlace(place)), ...instruction);
  });
  const heading = element("div.heading", element("strong", fault), reveal);
  return element("li", heading, element("p", message), ...lines);
}

function figures(report, nFindings) {
  const figure = (name, value, note, kind = "dd.value") =>
    element("div", element("dt", name), element(kind, value), element("dd.faint.small", note));
  const { pipe } = report.bottleneck;
  const bytes = report.gm_bytes + report.l2_bytes;
  const hits = bytes ? `${percent(report.l2_bytes / bytes)} from L2, ` : "";
  const checked = report.timing_only ? "only the timing was simulated" : "all checks ran";
  return [
    figure(
      "Modelled time",
      micros(report.microseconds),
      `${counted(report.cycles, "cycle")}, and ${micros(report.launch_microseconds)} to launch`,
    ),
    figure(
      "Busiest pipe",
      pipe ? percent(report.utilisation[pipe]) : "None",
      pipe ? pipe.replace(".", " ") : "no pipe worked",
    ),
    figure("Copied", size(bytes), `${hits}${percent(report.bandwidth)} of the bandwidth`),
    nFindings
      ? figure("Findings", count(nFindings), "listed above", "dd.value.bad")
      : figure("Findings", "None", checked),
  ];
}
