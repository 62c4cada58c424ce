// Fetches the view again and again, and shows it.

/**
 * A View is the type `view` of view.go.
 * @typedef {{severity: string, summary: string, evidence: string, fix?: string, where?: string}} Verdict
 * @typedef {{version: string, time: string, started: string, reloads: number, connections: number, memory: number,
 *   window: number, verdicts: Verdict[], sites: ?Row[], upstreams: ?Row[], history: History}} View
 */

const POLL_MS = 2000;
/** A tab that is out of sight needs only its title. */
const HIDDEN_POLL_MS = 15000;
const TIMEOUT_MS = 5000;
const FIRST_VERDICTS = 3;

const sites = new Table(SITES);
const upstreams = new Table(UPSTREAMS);
const redraws = CHARTS.map(addChart);

/** @type {Verdict[]} */
let verdicts = [];
let verdictLimit = FIRST_VERDICTS;
/** @type {?Date} */
let lastContact = null;

/** @type {(sentence: string) => (Node | string)[]} */
const withCode = (sentence) => sentence.split("`").map((part, i) => (i % 2 ? element("code", "", part) : part));

/** @type {(verdict: Verdict) => HTMLElement} */
function verdictCard({ severity, summary, evidence, fix, where }) {
  const card = element("article", `card verdict ${severity}`,
    element("h3", "", element("span", "severity", severity), " ", ...withCode(summary)),
    element("p", "evidence", ...withCode(evidence)));
  if (fix) card.append(element("p", "", ...withCode(fix), " ", element("span", "where", where ?? "")));
  return card;
}

function drawVerdicts() {
  const cards = verdicts.slice(0, verdictLimit).map(verdictCard);
  const left = verdicts.length - cards.length;
  if (left > 0) cards.push(button("more", {}, `Show ${count(Math.min(left, MORE_ROWS), "more verdict")}`));
  update(byId("verdicts"), cards);
}

/** @type {(worst: Verdict) => string} */
function title({ severity, summary }) {
  if (severity !== "critical" && severity !== "warning") return "warmline status";
  return `${severity.toUpperCase()}: ${summary.replaceAll("`", "")}`;
}

/** @type {(view: View) => void} */
function show(view) {
  const uptime = duration((Date.parse(view.time) - Date.parse(view.started)) / 1000);
  const about = [view.version, `up ${uptime}`, count(view.reloads, "reload"), count(view.connections, "client connection")];
  if (view.memory) about.push(`${number(view.memory / 1e6)} MB`);
  update(byId("about"), [new Text(about.join(" · "))]);
  for (const span of document.querySelectorAll(".window")) span.textContent = `last ${duration(view.window)}`;
  document.title = title(view.verdicts[0]);
  verdicts = view.verdicts;
  drawVerdicts();
  sites.show(view.sites ?? []);
  upstreams.show(view.upstreams ?? []);
  for (const redraw of redraws) redraw(view.history);
}

/** @type {(error: Error) => void} */
function showLostContact(error) {
  const age = lastContact ? ` These figures are from ${lastContact.toLocaleTimeString()}.` : "";
  update(byId("contact"), [new Text(`Lost contact with warmline (${error.message}).${age} Still trying.`)]);
  byId("contact").hidden = false;
  document.title = "NO CONTACT: warmline status";
}

/** @type {() => Promise<View>} */
async function fetchView() {
  // Not a relative address, which fetch refuses if the page's own holds a password.
  const response = await fetch(`${location.origin}${location.pathname}?format=view`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

/** @type {() => Promise<void>} */
async function refresh() {
  try {
    show(await fetchView());
    lastContact = new Date();
    byId("contact").hidden = true;
  } catch (error) {
    showLostContact(error);
  }
}

/** Waits for the time of the next refresh, or until the tab is shown or hidden. */
function pause() {
  return new Promise((resolve) => {
    document.onvisibilitychange = resolve;
    setTimeout(resolve, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  });
}

async function poll() {
  for (;;) {
    await refresh();
    await pause();
  }
}

byId("verdicts").addEventListener("click", (event) => {
  if (!event.target.closest("button")) return;
  verdictLimit += MORE_ROWS;
  drawVerdicts();
});
byId("filter").addEventListener("input", (event) => {
  sites.filter(event.target.value);
  upstreams.filter(event.target.value);
  // What was found may be above the window by now.
  if (byId("tables").getBoundingClientRect().top < 0) byId("tables").scrollIntoView();
});
// Each thing that sticks to the top does so below those before it.
for (const id of ["contact", "search"]) {
  const publish = () => document.body.style.setProperty(`--${id}-height`, `${byId(id).offsetHeight}px`);
  new ResizeObserver(publish).observe(byId(id));
}
poll();
