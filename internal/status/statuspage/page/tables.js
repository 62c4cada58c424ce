// The tables of sites and backends. They are filtered and sorted as data, and only the first rows are put into the page.

/**
 * A Row is the type `row` of view.go, which leaves out what is zero.
 * @typedef {{name: string, notes?: string[], state?: string, rows?: Row[]} & Record<string, number>} Row
 * @typedef {{title: string, help: string, value: (row: Row) => ?number, format: Format}} Column
 * @typedef {{id: string, outer: string, inner: string, columns: Column[]}} TableSpec
 */

const FIRST_ROWS = 10;
const MORE_ROWS = 50;
/** A list with no more rows than this, inner ones included, starts unfolded. */
const SHORT_LIST = 24;
/** So many columns keep their place on a narrow screen. The rest follow as a line of text. */
const MAIN_COLUMNS = 4;
const BROKEN_STATES = ["failing", "failed", "unhealthy"];

/** @type {(title: string, key: string, help: string) => Column} */
const counted = (title, key, help) => ({ title, help, value: (row) => row[key] ?? 0, format: number });
/** @type {(title: string, key: string, format: Format, help: string) => Column} */
const measured = (title, key, format, help) => ({ title, help, value: (row) => row[key], format });
/** @type {(row: Row) => ?number} */
const unservedShare = (row) => (row.requests ? (row.unserved ?? 0) / row.requests : null);

/** @type {TableSpec} */
const SITES = {
  id: "sites", outer: "site", inner: "route",
  columns: [
    { title: "Not served", value: unservedShare, format: percent,
      help: "Recent requests that got a 5xx, were cut off or met a limit, or whose client gave up waiting." },
    measured("p50", "p50", duration, "Half of the recent requests took less, from their first byte to the response's last."),
    measured("p99", "p99", duration, "99% of them took less."),
    counted("Req/s", "rate", "Recent requests for each second."),
    counted("Requests", "total", "All requests since the start. The columns that follow also count from then."),
    counted("5xx", "errors", "Answered with a server error, the backend's or warmline's own."),
    counted("Cut off", "cut", "The response began, and could not be finished."),
    counted("Gave up", "gaveUp", "The client left after waiting for the response."),
    counted("Limited", "limited", "Refused by limit_req or limit_conn, or answered with 429."),
    measured("Cache hits", "cacheHits", percent, "Of the requests that met a cache, those that got a stored response."),
  ],
};

/** @type {TableSpec} */
const UPSTREAMS = {
  id: "upstreams", outer: "upstream", inner: "server",
  columns: [
    { title: "Not served", value: unservedShare, format: percent,
      help: "Recent attempts that could not connect, got a 5xx or no answer, were cut off, or hang. Another server may have served the client." },
    measured("p50", "p50", duration, "Half of the recent attempts had the response's header sooner."),
    measured("p99", "p99", duration, "99% of them had it sooner."),
    counted("Req/s", "rate", "Recent attempts that got a connection, for each second."),
    measured("Reuse", "reuse", percent, "Of those, the ones whose connection was already open."),
    counted("Dials/s", "dials", "New connections for each second."),
    counted("Active", "active", "Connections that carry a request now."),
    counted("Idle", "idle", "Connections that are kept open for the next request."),
    counted("Queued", "queued", "Requests that wait for a connection."),
    measured("TIME_WAIT", "timeWait", number, "Local ports that closed connections to the server still hold."),
    measured("Idle limit", "idleLimit", duration, "After how long the server closes an idle connection, once that is learned."),
    measured("Capacity", "capacity", number, "How many connections the server can work on, once that is learned."),
  ],
};

/** @type {(row: Row) => "critical" | "warning" | ""} */
function tone(row) {
  const share = unservedShare(row);
  if (share >= 0.25) return "critical";
  return share >= 0.01 ? "warning" : "";
}

/** @type {(row: Row) => boolean} */
const isBroken = (row) => BROKEN_STATES.includes(row.state);
/** @type {(row: Row) => boolean} */
const inTrouble = (row) => isBroken(row) || tone(row) !== "" || (row.rows ?? []).some(inTrouble);

/**
 * Ranks by errors, and then by latency: coarsely, or healthy rows would change places at each refresh.
 * @type {(row: Row) => number[]}
 */
function urgency(row) {
  const latency = row.p99 ? Math.floor(Math.log10(Math.max(row.p99, 0.01))) : -9;
  return inTrouble(row) ? [1, row.unserved ?? 0] : [0, latency];
}

/** @type {(row: Row) => string} */
const searchText = (row) => [row.name, row.state ?? "", ...(row.notes ?? [])].join(" ").toLowerCase();

const NAME_ORDER = new Intl.Collator("en", { numeric: true });

class Table {
  /** @param {TableSpec} spec */
  constructor(spec) {
    this.spec = spec;
    /** @type {Row[]} */
    this.rows = [];
    /** @type {string[]} What was typed, in lower case. */
    this.words = [];
    /** @type {?{title: string, reversed: boolean}} It is null for trouble first. */
    this.order = null;
    /** @type {Map<string, boolean>} What the reader has folded or unfolded, by name. */
    this.unfolded = new Map();
    /** @type {Map<string | undefined, number>} How many rows were asked for, under a name or at the top. */
    this.limits = new Map();

    const section = byId(spec.id);
    this.head = section.querySelector("thead");
    this.body = section.querySelector("tbody");
    section.querySelector("dl").append(...spec.columns.flatMap((c) => [element("dt", "", c.title), element("dd", "", c.help)]));
    section.addEventListener("click", (event) => this.onClick(event.target.closest("button")));
  }

  /** @param {?HTMLElement} pressed */
  onClick(pressed) {
    if (!pressed) return;
    const { action, name } = pressed.dataset;
    if (action === "fold") this.unfolded.set(name, pressed.ariaExpanded !== "true");
    if (action === "more") this.limits.set(name, this.limit(name) + MORE_ROWS);
    if (action === "sort") this.order = this.nextOrder(name);
    this.draw();
  }

  /** A heading sorts, then reverses, and then gives the first order back. */
  nextOrder(title) {
    if (this.order?.title !== title) return { title, reversed: false };
    return this.order.reversed ? null : { title, reversed: true };
  }

  limit(name) {
    return this.limits.get(name) ?? FIRST_ROWS;
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.rows = rows;
    this.draw();
  }

  /** @param {string} typed */
  filter(typed) {
    this.words = typed.toLowerCase().split(/\s+/).filter(Boolean);
    this.unfolded.clear();
    this.limits.clear();
    this.draw();
  }

  /**
   * Returns each outer row that has all the words, or has an inner one with which it does.
   * @returns {{row: Row, inner: Row[], foundInside: boolean}[]}
   */
  matches() {
    return this.rows.flatMap((row) => {
      const text = this.words.length ? searchText(row) : "";
      const missing = this.words.filter((word) => !text.includes(word));
      const all = row.rows ?? [];
      if (!missing.length) return [{ row, inner: all, foundInside: false }];
      const inner = all.filter((each) => missing.every((word) => searchText(each).includes(word)));
      return inner.length ? [{ row, inner, foundInside: true }] : [];
    });
  }

  /** A name that was typed in full comes first, however many others hold it. */
  wasTyped(row) {
    return this.words.length > 0 && [row.name, ...(row.notes ?? [])].some((name) => this.words.includes(name.toLowerCase()));
  }

  /** @type {<T extends {row: Row, inner?: Row[]}>(items: T[]) => T[]} */
  sorted(items) {
    const column = this.spec.columns.find((c) => c.title === this.order?.title);
    const sign = this.order?.reversed ? -1 : 1;
    const ranked = items.map((item) => ({
      item,
      typed: this.wasTyped(item.row) || (item.inner ?? []).some((row) => this.wasTyped(row)),
      rank: column ? [column.value(item.row) == null ? 0 : 1, sign * (column.value(item.row) ?? 0)] : urgency(item.row),
    }));
    const byRank = (a, b) => b.rank[0] - a.rank[0] || b.rank[1] - a.rank[1];
    const byName = (a, b) => sign * NAME_ORDER.compare(a.item.row.name, b.item.row.name);
    const compare = this.order && !column ? byName : byRank;
    return ranked.sort((a, b) => b.typed - a.typed || compare(a, b)).map(({ item }) => item);
  }

  draw() {
    const { outer, inner: innerNoun } = this.spec;
    const found = this.sorted(this.matches());
    const isShort = found.reduce((n, { inner }) => n + 1 + inner.length, 0) <= SHORT_LIST;
    const lines = [];
    for (const { row, inner, foundInside } of found.slice(0, this.limit())) {
      const unfolded = this.unfolded.get(row.name) ?? (isShort || foundInside || inTrouble(row) || this.wasTyped(row));
      lines.push(this.line(outer, row, this.outerName(row, unfolded)));
      if (!unfolded) continue;
      const shown = this.sorted(inner.map((each) => ({ row: each }))).slice(0, this.limit(row.name));
      lines.push(...shown.map((each) => this.line(`inner ${innerNoun}`, each.row, innerName(each.row))));
      lines.push(...this.moreLine(inner.length - shown.length, innerNoun, { name: row.name }));
    }
    lines.push(...this.moreLine(found.length - this.limit(), outer, {}));
    if (!found.length) lines.push(this.wideLine("", this.rows.length ? `No ${outer} or ${innerNoun} matches.` : `There are no ${outer}s.`));
    update(this.head, [this.headings()]);
    update(this.body, lines);
  }

  headings() {
    const name = { title: "Name", help: "Sorts by name." };
    return element("tr", "", ...[name, ...this.spec.columns].map(({ title, help }, i) => {
      const heading = element("th", i > MAIN_COLUMNS ? "minor" : "", button("", { action: "sort", name: title }, title));
      heading.title = help;
      // Names start with the least, and figures with the greatest.
      if (this.order?.title === title) heading.ariaSort = this.order.reversed === (i === 0) ? "descending" : "ascending";
      return heading;
    }));
  }

  outerName(row, unfolded) {
    const name = element("span", "name", row.name || '""');
    if (!row.rows) return [name, ...notes(row.notes)];
    const fold = button("fold", { action: "fold", name: row.name }, name);
    fold.ariaExpanded = String(unfolded);
    const broken = row.rows.filter(isBroken).length;
    const size = count(row.rows.length, this.spec.inner);
    return [fold, " ", element("span", broken ? "note critical" : "note", broken ? `${broken} of ${size} failing` : size), ...notes(row.notes)];
  }

  line(className, row, name) {
    const cells = this.spec.columns.map((column, i) => {
      const value = column.value(row);
      const cell = element("td", i === 0 ? tone(row) : "", column.format(value));
      if (i >= MAIN_COLUMNS) cell.className = value || (value === 0 && column.format === percent) ? "minor" : "minor nothing";
      cell.dataset.label = column.title;
      return cell;
    });
    return element("tr", className, element("th", "", ...name), ...cells);
  }

  moreLine(left, noun, data) {
    if (left <= 0) return [];
    const text = left > MORE_ROWS ? `Show ${MORE_ROWS} more of ${count(left, noun)}` : `Show ${count(left, `more ${noun}`)}`;
    return [this.wideLine("name" in data ? "inner" : "", button("more", { action: "more", ...data }, text))];
  }

  wideLine(className, content) {
    const cell = element("td", "", content);
    cell.colSpan = this.spec.columns.length + 1;
    return element("tr", `wide ${className}`, cell);
  }
}

/** @type {(texts?: string[]) => (Node | string)[]} */
const notes = (texts = []) => texts.flatMap((text) => [" ", element("span", "note", text)]);

/** @type {(row: Row) => (Node | string)[]} */
function innerName(row) {
  const state = row.state ? [" ", element("span", `note state ${row.state}`, row.state)] : [];
  return [element("span", "name", row.name), ...state, ...notes(row.notes)];
}
