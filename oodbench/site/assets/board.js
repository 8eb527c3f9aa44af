// A benchmark's page: its controls, its state, and which page the address asks for.

const FIRST_ROWS = 60;
const INITIAL = { metric: "auroc", by: "set", filter: "", sortBy: "#", sign: 1, all: false };

const sources = new Map([...document.querySelectorAll("[data-page]")].map((node) => [node.dataset.page, node]));

// A plugin may give its metric any name, so what is looked up by that name inherits none.
function load(id) {
  const page = JSON.parse(sources.get(id).textContent);
  page.metrics = new Map([...Object.entries(SETTINGS.metrics), ...page.further]);
  for (const entry of page.entries) {
    entry.units = Object.setPrototypeOf(entry.units ?? {}, null);
    for (const set of entry.sets) Object.setPrototypeOf(set.metrics, null);
  }
  return page;
}

// Everything that a drawing needs: the state, and the rows as ranked, then as listed, then as shown.
function viewOf(page, state, change) {
  const view = { ...state, page, change };
  view.rows = state.chosen.length ? ranked(page, state.chosen, state.metric, state.by) : [];
  if (!view.rows.length) return view;
  view.columns = columnsOf(view);
  const words = state.filter.toLowerCase().split(/\s+/);
  const matches = ({ entry }) => words.every((word) => `${entry.method.text} ${entry.model.text}`.toLowerCase().includes(word));
  const column = view.columns.find(({ key }) => key === state.sortBy);
  view.listed = column ? sorted(view.rows.filter(matches), column, state.sign) : view.rows.filter(matches);
  view.shown = state.all ? view.listed : view.listed.slice(0, FIRST_ROWS);
  return view;
}

function rankingOf(view) {
  if (!view.chosen.length) return h("p", { class: "notice" }, "Tick at least one OOD set.");
  if (!view.rows.length) return h("p", { class: "notice" }, "No entry has this metric on every ticked set.");
  if (!view.listed.length) return h("p", { class: "notice" }, "No entry matches the filter.");
  const more = { class: "action", onclick: () => view.change({ all: true }) };
  return [
    view.page.caveats.length > 0 && h("div", { class: "notice" }, view.page.caveats.map((caveat) => h("div", {}, caveat.text))),
    rankingTable(view),
    h(
      "div",
      { class: "actions" },
      view.shown.length < view.listed.length && h("button", more, `Show all ${counted(view.listed.length, "entry", "entries")}`),
      downloadButton("Download CSV", `${view.page.id}.csv`, () => asCsv(view)),
      downloadButton("Download LaTeX", `${view.page.id}.tex`, () => asLatex(view)),
    ),
    rankingNotes(view),
  ];
}

function tickBoxes({ page, chosen, change }) {
  const every = [...page.sets.keys()];
  const box = (text, members, kind) => {
    const ticked = members.filter((index) => chosen.includes(index)).length;
    const onchange = ({ target }) =>
      change({ chosen: every.filter((index) => (members.includes(index) ? target.checked : chosen.includes(index))) });
    const input = h("input", { type: "checkbox", checked: ticked === members.length, onchange, "data-focus": `${kind} ${members}` });
    input.indeterminate = ticked > 0 && ticked < members.length;
    return h("label", { class: kind }, input, text);
  };
  const group = (name) => {
    const members = inGroup(page, every, name);
    const sets = members.map((index) => box(page.sets[index].name.text, [index], "set"));
    return h("div", { role: "group", "aria-label": name }, box(name, members, "group"), h("div", {}, sets));
  };
  return [h("legend", {}, "OOD sets that count"), groupsOf(page, every).map(group)];
}

function controls(page, change) {
  const has = (metric) => page.entries.some((entry) => entry.sets.some((set) => set.metrics[metric]));
  const metrics = [...page.metrics.keys()].filter(has);
  const oninput = ({ target }) => change({ filter: target.value });
  return h(
    "div",
    { class: "controls" },
    select("Rank by", metrics.map((name) => [name, page.metrics.get(name).name.text]), INITIAL.metric, (metric) => change({ metric })),
    select("Equal weight per", weightings(page).map((by) => [by, by]), INITIAL.by, (by) => change({ by })),
    h("label", { class: "field wide" }, h("span", {}, "Filter"), h("input", { type: "search", placeholder: "Method or model", oninput })),
  );
}

const provenance = (page) =>
  h("p", { class: "source" }, h("span", { class: "badge" }, "Published"), ` ${page.source.text} `, h("span", { class: "muted" }, page.note));

// Another's table under ours. It follows our ticks where the sets have the same names, and keeps ranks of its own.
function publishedBeside(page) {
  const node = h("section", { class: "published" });
  let own = {};
  const draw = (ours) => {
    const unticked = ours.page.sets.filter((_, index) => !ours.chosen.includes(index)).map((set) => set.name.text.toLowerCase());
    const chosen = [...page.sets.keys()].filter((index) => !unticked.includes(page.sets[index].name.text.toLowerCase()));
    const metric = page.entries[0].sets[0].metrics[ours.metric] ? ours.metric : INITIAL.metric;
    const change = (changes) => {
      own = { ...own, ...changes };
      draw(ours);
    };
    const view = viewOf(page, { ...INITIAL, filter: ours.filter, chosen, metric, ...own }, change);
    const names = chosen.map((index) => page.sets[index].name.text).join(", ");
    const title = h("h2", {}, h("a", { href: `#${page.id}` }, page.title));
    redraw(node, title, provenance(page), chosen.length > 0 && muted(`Over ${names}.`), rankingOf(view));
  };
  return { node, draw };
}

function board(page) {
  const [ticks, ranking, views] = [h("fieldset"), h("div", { id: "ranking" }), h("div")];
  const beside = page.beside.map((id) => publishedBeside(load(id)));
  let state = { ...INITIAL, chosen: [...page.sets.keys()] };
  const change = (changes) => {
    state = { ...state, ...changes };
    const view = viewOf(page, state, change);
    redraw(ticks, tickBoxes(view));
    redraw(ranking, rankingOf(view));
    redraw(views, view.shown?.length > 0 && [heatMap(view), !page.source && [closerLook(view), costs(view)]]);
    for (const table of beside) table.draw(view);
  };
  change({});
  const about = () =>
    muted(
      `${counted(page.entries.length, "entry", "entries")} · ${counted(page.idCount, "ID test sample")} · `,
      `${counted(sum(page.sets.map((set) => set.count)), "OOD sample")} · `,
      hasSeveralModels(page) ? "" : `model ${page.entries[0].model.text} · `,
      "data ",
      h("code", {}, page.fingerprint.slice(0, 8)),
    );
  return [
    h("h1", { tabindex: -1 }, page.title),
    page.source ? provenance(page) : about(),
    h("div", { class: "panel" }, ticks, controls(page, change)),
    ranking,
    views,
    beside.map((table) => table.node),
  ];
}

function route() {
  const [overview, submit, node] = ["overview", "submit", "board"].map((id) => document.getElementById(id));
  // A run's report has no overview, and shows its one page.
  const id = overview ? location.hash.slice(1) : [...sources.keys()][0];
  node.hidden = !sources.has(id);
  if (overview) [overview.hidden, submit.hidden] = [sources.has(id) || id === "submit", id !== "submit"];
  redraw(node, sources.has(id) && board(load(id)));
}

addEventListener("hashchange", () => {
  route();
  scrollTo(0, 0);
  document.querySelector("#board h1")?.focus({ preventScroll: true });
});
route();
