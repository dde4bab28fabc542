// Builds the page from its data.

function showPage(report, data) {
  const timeline = new Timeline(report, data);
  showOverview(report, timeline);
  showUtilisation(report);
  showCostliest(report, timeline);
  showMemories(report);
}

showPage(...["report-data", "timeline-data"].map((id) => JSON.parse(byId(id).textContent)));
