// The ranking table. A column has a `value` to sort by, a `cell` to show and, if it holds a mean, `mean`.

const secondsOf = (entry) => sum(Object.values(entry.seconds));
const duration = (seconds) => (seconds < 1 ? `${Math.ceil(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);
const bounds = (mean) => (mean?.low == null ? null : [mean.low, mean.high].map((end) => figure(end, mean.high < 1 ? 2 : 1)).join("–"));
const hasSeveralModels = (page) => (page.several ??= new Set(page.entries.map((entry) => entry.model.text)).size > 1);
const fullName = (page, entry) => entry.method.text + (hasSeveralModels(page) ? ` (${entry.model.text})` : "");

function nameCell(page, entry, method = h("b", {}, entry.method.text)) {
  return [method, hasSeveralModels(page) && h("small", {}, entry.model.text)];
}

function meanColumn(page, key, name, metric, weights) {
  const known = new Map();
  const mean = ({ entry }) => known.get(entry) ?? known.set(entry, meanOf(page, entry, metric, weights)).get(entry);
  const cell = (row) => [
    figure(mean(row)?.value),
    mean(row)?.overSeeds != null && h("span", { class: "seeds" }, ` ±${figure(mean(row).overSeeds)}`),
    bounds(mean(row)) && h("small", {}, bounds(mean(row))),
  ];
  const first = -page.metrics.get(metric).direction;
  return { key, name, label: name.text, mean, cell, first, value: (row) => mean(row)?.value };
}

function columnsOf(view) {
  const { page, chosen, metric, by, rows } = view;
  const weights = weigh(page, chosen, by);
  const { perSet } = page.metrics.get(metric);
  const groups = perSet ? groupsOf(page, chosen) : [];
  const labelled = (key, name) => meanColumn(page, key, page.metrics.get(name).name, name, weights);
  const groupColumn = (group) => {
    const members = inGroup(page, chosen, group);
    return meanColumn(page, `group ${group}`, page.sets[members[0]].group, metric, weigh(page, members, by));
  };
  const range = [
    Math.min(...rows.map(({ mean }) => mean.low ?? mean.value)),
    Math.max(...rows.map(({ mean }) => mean.high ?? mean.value)),
  ];
  const simple = (label, value, show, first = 1) => ({ key: label, label, value, first, cell: (row) => show(value(row), row) });
  return [
    { ...simple("#", (row) => row.rank, (rank, row) => `${row.level ? "≈" : ""}${rank}`), kind: "rank" },
    { ...simple("Method", (row) => row.entry.method.text, (_, row) => methodCell(view, row)), kind: "text" },
    { ...labelled("metric", metric), kind: "main" },
    { kind: "spread", label: range.map((end) => h("span", {}, figure(end, 1))), cell: (row) => whisker(row.mean, range) },
    ...(groups.length > 1 ? groups.map(groupColumn) : []),
    labelled("other", metric === "auroc" ? "fpr95_in" : "auroc"),
    ...page.further.map(([name]) => name !== metric && labelled(`further ${name}`, name)),
    simple("σ sets", (row) => row.mean.overSets, (spread) => figure(spread, 1)),
    perSet &&
      chosen.length > 1 &&
      simple("Ranks", (row) => row.worst, (worst, row) => (row.best < worst ? `${row.best}–${worst}` : worst)),
    simple("ID acc.", (row) => row.entry.accuracy, (accuracy) => figure(accuracy), -1),
    !page.source && simple("Cost", (row) => secondsOf(row.entry), duration),
  ].filter((column) => column && (!column.value || rows.some((row) => column.value(row) != null)));
}

function methodCell(view, { entry, index }) {
  if (!entry.command) return nameCell(view.page, entry);
  const onclick = () => view.change({ open: view.open === index ? null : index, inspected: index });
  const attributes = { class: "name", onclick, "aria-expanded": String(view.open === index), "data-focus": `entry ${index}` };
  return nameCell(view.page, entry, h("button", attributes, entry.method.text));
}

function sorted(rows, column, sign) {
  return [...rows].sort((one, other) => {
    const [first, second] = [column.value(one), column.value(other)];
    if (first == null || second == null) return (first == null) - (second == null);
    return sign * (typeof first === "string" ? first.localeCompare(second, "en") : first - second);
  });
}

function header(view, column) {
  if (!column.value) return h("td", { class: column.kind, "aria-hidden": "true" }, h("div", {}, column.label));
  const current = view.sortBy === column.key;
  const onclick = () => view.change({ sortBy: column.key, sign: current ? -view.sign : column.first });
  return h(
    "th",
    { class: column.kind, scope: "col", "aria-sort": current && (view.sign > 0 ? "ascending" : "descending") },
    h("button", { onclick, "data-focus": `sort ${column.key}` }, column.label),
  );
}

function details(entry, span) {
  const facts = [["Reproduce", h("code", {}, entry.command)], ...entry.facts];
  const list = h("dl", {}, facts.map(([label, fact]) => [h("dt", {}, label), h("dd", {}, fact)]));
  return h("tr", { class: "details" }, h("td", { colspan: span }, list));
}

function rankingTable(view) {
  const rows = view.shown.map((row) => [
    h(
      "tr",
      { class: row.level || (row.rank === 1 && !view.page.source) ? "top" : null },
      view.columns.map((column) => h("td", { class: column.kind }, column.cell(row))),
    ),
    view.open === row.index && details(row.entry, view.columns.length),
  ]);
  const head = view.columns.map((column) => header(view, column));
  return scrollingTable(`Ranking of ${view.page.title}`, "ranking", head, rows);
}

function rankingNotes({ page, rows, metric, chosen }) {
  const { direction, perSet } = page.metrics.get(metric);
  const lower = page.further.filter(([name, about]) => name !== metric && about.direction < 0).map(([, about]) => about.name.text);
  const lacking = page.entries.length - rows.length;
  const notes = [
    [true, `Percent; ${direction > 0 ? "higher" : "lower"} is better.`],
    [!perSet, "This metric is of the ID test set alone."],
    [lower.length, `Lower is better for ${lower.join(", ")}.`],
    [rows[0].mean.deviations, "Small figures and whiskers: the 95% interval for the sampling of test data."],
    [rows.some((row) => row.mean.overSeeds != null), "±: standard deviation over seeds."],
    [rows[0].entry.folds, "Each seed has data sets of its own."],
    [rows[0].level, "≈: cannot be told from the leader by a paired test that allows for the seeds and the number of entries."],
    [rows[0].mean.deviations && !rows[0].level && rows.length > 1, "The leader is clearly ahead of every other entry."],
    [perSet && chosen.length > 1, `Ranks: the range under equal weight per ${weightings(page).join(", per ")}, or with a group left out.`],
    [rows[0].entry.sets[0].metrics.fpr95_in, "FPR95-in: OOD accepted when 95% of ID is kept."],
    [/^(full_spectrum_)?fpr95_out$/.test(metric), "FPR95-out: ID rejected when 95% of OOD is caught."],
    [lacking, `Not ranked, for want of this metric on a ticked set: ${counted(lacking, "entry", "entries")}.`],
    [!page.source, "Choose a method's name for the command that reproduces it."],
  ];
  return muted(notes.flatMap(([applies, note]) => (applies ? `${note} ` : [])));
}
