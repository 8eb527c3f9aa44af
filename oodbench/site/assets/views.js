// What follows the ranking on a benchmark's page.

const CURVES = 5;

const section = (title, ...children) => h("section", {}, h("h2", {}, title), children);
const columnHeads = (...labels) => labels.map((label) => h("th", { scope: "col" }, label));
const methodHead = () => h("th", { scope: "col", class: "text" }, "Method");
const rowHead = (page, entry) => h("th", { scope: "row", class: "text" }, nameCell(page, entry));

function heatMap({ page, chosen, metric, shown }) {
  const { name, direction, perSet } = page.metrics.get(metric);
  if (!perSet) return null;
  const means = shown.map(({ entry }) => chosen.map((index) => meanOf(page, entry, metric, [[index, 1]])));
  const merits = means.flat().map((mean) => direction * mean.value);
  const range = [merits.reduce((a, b) => Math.min(a, b)), merits.reduce((a, b) => Math.max(a, b))];
  const cell = (mean) =>
    h("td", { style: shade(between(direction * mean.value, range)) }, figure(mean.value, 1), bounds(mean) && h("small", {}, bounds(mean)));
  const names = chosen.map((index) => [page.sets[index].name.text, h("small", {}, page.sets[index].group.text)]);
  const rows = shown.map(({ entry }, place) => h("tr", {}, rowHead(page, entry), means[place].map(cell)));
  const title = `${name.text} by data set`;
  return section(title, muted("Darker is better."), scrollingTable(title, "heat", [methodHead(), columnHeads(...names)], rows));
}

function closerLook(view) {
  const { page, chosen, shown } = view;
  const { entry, index } = shown.find((row) => row.index === view.inspected) ?? shown[0];
  const set = chosen.includes(view.inspectedSet) ? view.inspectedSet : chosen[0];
  const setName = page.sets[set].name.text;
  const curves = [...new Set([entry, ...shown.map((row) => row.entry)])]
    .slice(0, CURVES)
    .map((drawn) => ({ name: fullName(page, drawn), roc: drawn.sets[set].roc }));
  const sides = [
    { name: "ID", bins: entry.histogram },
    { name: setName, bins: entry.sets[set].histogram },
  ];
  const seeded = entry.student > 0;
  const captioned = (caption, chart) => h("figure", {}, h("figcaption", {}, caption), chart);
  return section(
    "A closer look",
    h(
      "div",
      { class: "controls" },
      select("Entry", shown.map((row) => [row.index, fullName(page, row.entry)]), index, (inspected) => view.change({ inspected })),
      select("OOD set", chosen.map((at) => [at, page.sets[at].name.text]), set, (inspectedSet) => view.change({ inspectedSet })),
    ),
    h(
      "div",
      { class: "pair" },
      captioned(`ROC against ${setName}${seeded ? ", mean over seeds" : ""}`, rocChart(curves)),
      captioned(`Scores of ${fullName(page, entry)}${seeded ? ", first seed" : ""}`, histogramChart(entry.range, sides)),
    ),
    entry.accepted && [
      gallery(page, `OOD samples that fooled ${entry.method.text} most`, entry.accepted),
      gallery(page, "ID samples that it rejected most firmly", entry.rejected),
    ],
    entry.flagged?.[set] && flagged(setName, entry.flagged[set]),
  );
}

function gallery(page, title, samples) {
  const tile = (sample) =>
    h(
      "li",
      {},
      page.pictures[sample.picture] && h("img", { src: page.pictures[sample.picture], alt: `Sample ${sample.id} of ${sample.set}` }),
      h("b", {}, sample.score),
      h("small", {}, `${sample.set}: ${sample.id}`),
    );
  const tiles = h("ul", { class: "gallery" }, samples.map(tile));
  return [h("h3", {}, title), samples.length ? tiles : muted("None, at the threshold that keeps 95% of ID.")];
}

function flagged(setName, { count, of, rows }) {
  const title = `Flagged instances in ${setName}`;
  const cells = rows.map((row) => h("tr", {}, Object.values(row).map((value) => h("td", {}, value))));
  return [
    h("h3", {}, title),
    muted(`${count.toLocaleString("en")} of ${counted(of, "instance")} score under 95% of ID instances. The lowest:`),
    rows.length > 0 && scrollingTable(title, "flagged", columnHeads(...Object.keys(rows[0])), cells),
  ];
}

function costs({ page, shown }) {
  const steps = [...new Set(shown.flatMap(({ entry }) => Object.keys(entry.seconds)))];
  const longest = Math.max(0.001, ...shown.map(({ entry }) => secondsOf(entry)));
  const rows = shown.map(({ entry }) =>
    h(
      "tr",
      {},
      rowHead(page, entry),
      h("td", { class: "main" }, duration(secondsOf(entry))),
      h("td", { class: "spread" }, bar(secondsOf(entry) / longest)),
      steps.map((step) => h("td", {}, Object.hasOwn(entry.seconds, step) ? duration(entry.seconds[step]) : "–")),
      h("td", {}, entry.device),
    ),
  );
  const head = [methodHead(), columnHeads("Total"), h("td", { class: "spread" }), columnHeads(...steps, "Device")];
  return section(
    "Cost",
    muted("Time per run on the machine that made the entry, without the network pass that all methods share."),
    scrollingTable("Cost", "costs", head, rows),
  );
}
