// The charts of the last five minutes.

/**
 * A History is the type `history` of view.go.
 * @typedef {Record<string, ?(?number)[]>} History
 * @typedef {{title: string, format: Format, least: number, lines: [key: string, label: string, colour: string][]}} Chart
 */

const HISTORY_SECONDS = 300;

/** @type {Chart[]} */
const CHARTS = [
  { title: "Clients' requests, per second", format: number, least: 5,
    lines: [["served", "Served", "--ok"], ["unserved", "Not served", "--critical"]] },
  { title: "Backends' time to the response's header", format: duration, least: 0.001,
    lines: [["p50", "p50", "--blue"], ["p99", "p99", "--brand"]] },
  { title: "To backends, per second", format: number, least: 5,
    lines: [["rate", "Requests", "--blue"], ["dials", "New connections", "--brand"]] },
  { title: "Reuse", format: percent, least: 1, lines: [["reuse", "Requests on an open connection", "--ok"]] },
  { title: "Connections to backends", format: number, least: 5,
    lines: [["active", "Active", "--blue"], ["idle", "Idle", "--ok"], ["queued", "Queued", "--brand"]] },
];

/** @type {(name: string) => () => string} */
const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(name);

/**
 * Adds a chart to the page, and returns the function that redraws it.
 * @type {(chart: Chart) => (history: History) => void}
 */
function addChart({ title, format, least, lines }) {
  const holder = element("div", "");
  byId("charts").append(element("div", "card chart", element("h3", "", title), holder));
  const size = () => ({ width: holder.clientWidth, height: 120 });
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
    plot.setData([history.time ?? [], ...lines.map(([key]) => history[key] ?? [])]);
    plot.setLegend({ idx: plot.cursor.idx ?? null });
  };
}
