
// Names come from the configuration, so everything is put into the page as text, never as markup.

/**
 * @typedef {{requests_per_second: number, dials_per_second: number, reuse: ?number,
 *   response_p50_seconds: ?number, response_p99_seconds: ?number}} Rates
 * @typedef {{active: number, idle: number, queued: number}} Gauges
 * @typedef {Rates & Gauges & {time: number}} Point
 * @typedef {Gauges & {recent: Rates & {unserved: number}}} Traffic
 * @typedef {Traffic & {address: string, name: string, state: string, backup: boolean, capacity: number,
 *   idle_limit_seconds: number, ports?: {time_wait: number}}} Server
 * @typedef {Traffic & {name: string, keepalive: string, servers: Server[]}} Upstream
 * @typedef {{severity: string, summary: string, evidence: string, fix?: string, where?: string}} Verdict
 * @typedef {{version: string, time: string, started: string, reloads: number, window_seconds: number,
 *   clients: {reading: number, writing: number, waiting: number},
 *   verdicts: Verdict[], upstreams: Upstream[], history?: Point[]}} Report
 * @typedef {(value: ?number) => string} Format
 * @typedef {{title: string, format: Format, least: number, lines: [keyof Point, string, string][]}} Chart
 */

const POLL_MS = 1000;
const TIMEOUT_MS = 5000;
const HISTORY_SECONDS = 300;
const NONE = "–";

/** @type {(id: string) => HTMLElement} */
const byId = (id) => document.getElementById(id);

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * Changes only what differs, so that a selection survives while a fix is being copied.
 * @type {(parent: Node, wanted: Node[]) => void}
 */
function update(parent, wanted) {
  wanted.forEach((node, i) => {
    const present = parent.childNodes[i];
    if (!present) parent.appendChild(node);
    else if (!present.cloneNode().isEqualNode(node.cloneNode())) present.replaceWith(node);
    else update(present, [...node.childNodes]);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

/** @type {Format} */
const number = (n) => (n == null ? NONE : n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 }));
/** @type {Format} */
const percent = (share) => (share == null ? NONE : `${Math.floor(share * 1000 + 1e-9) / 10}%`);
/** @type {Format} */
function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 1) return `${number(seconds * 1000)} ms`;
  if (seconds < 120) return `${number(seconds)} s`;
  if (seconds < 7200) return `${number(seconds / 60)} min`;
  return seconds < 172800 ? `${number(seconds / 3600)} h` : `${number(seconds / 86400)} days`;
}
/** @type {(n: number, noun: string) => string} */
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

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

/** @type {[string, (row: Traffic & Partial<Server>) => string][]} */
const COLUMNS = [
  ["Requests/s", (row) => number(row.recent.requests_per_second)],
  ["Reuse", (row) => percent(row.recent.reuse)],
  ["Dials/s", (row) => number(row.recent.dials_per_second)],
  ["Active", (row) => number(row.active)],
  ["Idle", (row) => number(row.idle)],
  ["Queued", (row) => number(row.queued)],
  ["Failed", (row) => number(row.recent.unserved)],
  ["p50", (row) => duration(row.recent.response_p50_seconds)],
  ["p99", (row) => duration(row.recent.response_p99_seconds)],
  ["TIME_WAIT", (row) => (row.address ? number(row.ports?.time_wait) : "")],
  ["Idle limit", (row) => (row.address ? duration(row.idle_limit_seconds || null) : "")],
  ["Capacity", (row) => (row.address ? number(row.capacity || null) : "")],
];

/** @type {(className: string, name: string, state: string, traffic: Upstream | Server) => HTMLElement} */
function tableRow(className, name, state, traffic) {
  const cells = [name, state, ...COLUMNS.map(([, cell]) => cell(traffic))].map((text) => element("td", "", text));
  cells[0].title = traffic.name;
  return element("tr", className, ...cells);
}

/** @type {(upstream: Upstream) => HTMLElement[]} */
const upstreamRows = (upstream) => [
  tableRow("upstream", upstream.name, `keepalive ${upstream.keepalive}`, upstream),
  ...upstream.servers.map((s) => tableRow(`server ${s.state}`, s.address, s.state + (s.backup ? ", backup" : ""), s)),
];

/** @type {Chart[]} */
const CHARTS = [
  { title: "Rate, per second", format: number, least: 5,
    lines: [["requests_per_second", "Requests", "--blue"], ["dials_per_second", "New connections", "--brand"]] },
  { title: "Reuse", format: percent, least: 1, lines: [["reuse", "Requests on an open connection", "--ok"]] },
  { title: "Connections", format: number, least: 5,
    lines: [["active", "Active", "--blue"], ["idle", "Idle", "--ok"], ["queued", "Queued", "--brand"]] },
  { title: "Time to the response's header", format: duration, least: 0.001,
    lines: [["response_p50_seconds", "p50", "--blue"], ["response_p99_seconds", "p99", "--brand"]] },
];

/** @type {(name: string) => () => string} */
const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(name);

/**
 * Adds a chart to the page, and returns the function that redraws it.
 * @type {(chart: Chart) => (history: Point[]) => void}
 */
function addChart({ title, format, least, lines }) {
  const holder = element("div", "");
  byId("charts").append(element("div", "card chart", element("h3", "", title), holder));
  const size = () => ({ width: holder.clientWidth, height: 140 });
  const axis = { stroke: colour("--faint"), grid: { stroke: colour("--line"), width: 1 }, ticks: { show: false }, font: "11px system-ui, sans-serif" };
  const clock = uPlot.fmtDate("{HH}:{mm}:{ss}");
  const plot = new uPlot({
    ...size(),
    padding: [10, 24, 0, 0],
    cursor: { y: false, drag: { x: false } },
    scales: {
      x: { range: (_, first, last) => [Math.max(Math.min(first, last - 30), last - HISTORY_SECONDS), last] },
      y: { range: (_, __, most) => [0, Math.max(least, most ?? 0) * 1.05] },
    },
    axes: [
      { ...axis, size: 24, space: 80, values: (_, times) => times.map((time) => clock(new Date(time * 1000))) },
      { ...axis, size: 54, space: 24, values: (_, values) => values.map(format) },
    ],
    series: [{}, ...lines.map(([, label, tone]) => ({
      label, stroke: colour(tone), width: 2, points: { show: false },
      // Away from the cursor, the legend shows the latest value.
      value: (self, value, series, index) => format(index == null ? self.data[series]?.at(-1) : value),
    }))],
  }, [[], ...lines.map(() => [])], holder);
  new ResizeObserver(() => plot.setSize(size())).observe(holder);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw());
  return (history) => {
    plot.setData([history.map((point) => point.time), ...lines.map(([key]) => history.map((point) => point[key]))]);
    plot.setLegend({ idx: plot.cursor.idx ?? null });
  };
}

const redraws = CHARTS.map(addChart);

/** @type {(report: Report) => void} */
function show(report) {
  const { reading, writing, waiting } = report.clients;
  const uptime = duration((Date.parse(report.time) - Date.parse(report.started)) / 1000);
  byId("about").textContent =
    [report.version, `up ${uptime}`, count(report.reloads, "reload"), count(reading + writing + waiting, "client connection")].join(" · ");
  byId("window").textContent = report.upstreams.length ? `last ${duration(report.window_seconds)}` : "none yet";
  const worst = report.verdicts[0].severity;
  document.title = `${["critical", "warning"].includes(worst) ? `${worst.toUpperCase()}: ` : ""}warmline status`;
  update(byId("verdicts"), report.verdicts.map(verdictCard));
  update(byId("upstreams"), report.upstreams.flatMap(upstreamRows));
  for (const redraw of redraws) redraw(report.history ?? []);
}

/** @type {() => Promise<Report>} */
async function fetchReport() {
  // Not a relative address, which fetch refuses if the page's own holds a password.
  const address = `${location.origin}${location.pathname}?format=json&history=1`;
  const response = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

let lastContact = new Date();

/** @type {() => Promise<void>} */
async function poll() {
  await refresh();
  setTimeout(poll, POLL_MS);
}

/** @type {() => Promise<void>} */
async function refresh() {
  if (document.hidden && byId("about").textContent) return;
  try {
    show(await fetchReport());
    lastContact = new Date();
    byId("contact").hidden = true;
  } catch (error) {
    const text = `Lost contact with warmline (${error.message}). These figures are from ${lastContact.toLocaleTimeString()}. Still trying.`;
    update(byId("contact"), [new Text(text)]);
    byId("contact").hidden = false;
  }
}

byId("columns").append(element("tr", "", ...["Name", "State", ...COLUMNS.map(([name]) => name)].map((name) => element("th", "", name))));
poll();
