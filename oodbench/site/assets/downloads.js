// The ranking as it is ticked, filtered and sorted. Names come already escaped for each format.

const meanColumns = (view) => view.columns.filter((column) => column.mean);
const tickedNames = (view, format) => view.chosen.map((index) => view.page.sets[index].name[format]).join(", ");

function asCsv(view) {
  const { page } = view;
  const parts = { "": "value", " low": "low", " high": "high", " seed sd": "overSeeds" };
  const figures = meanColumns(view).flatMap((column) =>
    Object.entries(parts).map(([suffix, part]) => [column.name.csv + suffix, (row) => column.mean(row)?.[part]]),
  );
  const fields = [
    ["rank", (row) => row.rank],
    ["model", (row) => row.entry.model.csv],
    ["method", (row) => row.entry.method.csv],
    ...figures,
    ["level with leader", (row) => (row.mean.deviations ? Boolean(row.level) || row.rank === 1 : null)],
    ["best rank", (row) => row.best],
    ["worst rank", (row) => row.worst],
    ["ID accuracy", (row) => row.entry.accuracy],
    ["sets", () => tickedNames(view, "csv")],
    ["equal weight per", () => view.by],
    ["caveats", () => page.caveats.map((caveat) => caveat.csv).join(" ") || null],
    ["source", () => page.source?.csv],
  ].filter(([, value]) => view.listed.some((row) => value(row) != null));
  const cell = (value) =>
    typeof value === "string" ? `"${value.replaceAll('"', '""')}"` : value == null ? "" : (value.toFixed ? +value.toFixed(4) : value);
  const lines = [fields.map(([name]) => name), ...view.listed.map((row) => fields.map(([, value]) => value(row)))];
  return lines.map((values) => `${values.map(cell).join(",")}\n`).join("");
}

function asLatex(view) {
  const columns = meanColumns(view);
  const cell = (mean) =>
    mean == null
      ? "--"
      : figure(mean.value) +
        (mean.overSeeds == null ? "" : ` $\\pm$${figure(mean.overSeeds)}`) +
        (bounds(mean) ? ` {\\scriptsize(${bounds(mean).replace("–", "--")})}` : "");
  const tableRow = (cells) => `${cells.join(" & ")} \\\\`;
  const rank = (row) => `${row.level ? "$\\approx$" : ""}${row.rank}`;
  return [
    `% Equal weight per ${view.by}, over ${tickedNames(view, "latex")}`,
    ...(view.page.source ? [`% Published in ${view.page.source.latex}`] : []),
    `\\begin{tabular}{rll${"r".repeat(columns.length)}}`,
    "\\hline",
    tableRow(["\\#", "Model", "Method", ...columns.map((column) => column.name.latex)]),
    "\\hline",
    ...view.listed.map((row) =>
      tableRow([rank(row), row.entry.model.latex, row.entry.method.latex, ...columns.map((column) => cell(column.mean(row)))]),
    ),
    "\\hline",
    ...view.page.caveats.map((caveat) => tableRow([`\\multicolumn{${3 + columns.length}}{l}{\\scriptsize ${caveat.latex}}`])),
    "\\end{tabular}\n",
  ].join("\n");
}

function downloadButton(label, fileName, content) {
  const onclick = () => {
    const href = URL.createObjectURL(new Blob([content()], { type: "application/octet-stream" }));
    h("a", { href, download: fileName }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  };
  return h("button", { class: "action", onclick, "data-focus": label }, label);
}
