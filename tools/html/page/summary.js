// The verdict and the findings.
/* global byId, make, fill, formatSeconds, sourceLines, report, choose */
/* exported showSummary, showSite */

// Takes the reader to a line in the flame graph.
function showSite(frame, mode) {
  byId("search").value = frame.name;
  choose({ mode, search: frame.name });
  byId("growth").scrollIntoView();
  byId("search").focus({ preventScroll: true });
}

function findingCard(finding, isOpen) {
  const site = report.frames[finding.site];
  const holdsMemory = !["oversubscription", "file-cache", "fragmentation"].includes(finding.kind);
  const link = site && make(holdsMemory ? "button" : "p", { class: "place" }, site.name);
  if (site && holdsMemory) {
    link.title = "Show it in the flame graph";
    link.onclick = () => showSite(site, finding.kind === "peak" ? "peak" : "grew");
  }
  const isHarmless = !finding.growing && finding.kind !== "oversubscription";
  const card = make(
    "details",
    { class: `card finding ${finding.growing ? "growing" : ""}` },
    make(
      "summary",
      {},
      make("b", {}, finding.amount),
      " ",
      finding.cause,
      isHarmless && " (not a leak)",
      site && make("code", {}, site.name),
    ),
    link,
    sourceLines(site),
    make("p", {}, finding.evidence),
    finding.advice && make("p", { class: "cure" }, make("b", {}, "What to do "), finding.advice),
  );
  card.open = isOpen;
  return card;
}

function showSummary() {
  document.title = `${report.verdict}: ${report.command} · memcreep`;
  fill(byId("command"), report.command).title = report.command;
  const started = new Date(report.started).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  fill(byId("when"), `${started} · ${formatSeconds(report.seconds)}`);
  fill(byId("verdict"), report.verdict).className = report.verdict;
  fill(byId("headline"), report.headline);
  fill(
    byId("outlook"),
    report.outlook.map((sentence) => make("p", {}, sentence)),
  );
  const notes = report.notices.map((notice) => make("li", {}, notice));
  fill(
    byId("findings"),
    report.findings.map((finding, index) => findingCard(finding, index === 0)),
    notes.length > 0 && make("div", { class: "card notices" }, make("b", {}, "Notes"), make("ul", {}, notes)),
  );
  byId("findings").hidden = !byId("findings").hasChildNodes();
}
