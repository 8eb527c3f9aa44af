// Series differ in dash or fill as well as in colour, and the colours are Okabe and Ito's, for colour-blind readers.

const DASHES = ["", "7 3", "2 3", "9 3 2 3", "4 5"];
const FRAME = { width: 440, height: 320, left: 46, right: 422, top: 12, bottom: 276 };

const between = (value, [low, high]) => (high > low ? (value - low) / (high - low) : 0.5);
const percent = (share) => `${(100 * share).toFixed(2)}%`;

// Round values within a range, each with its text.
function ticks({ range: [low, high] }) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= 5);
  const values = [0, 1, 2, 3, 4, 5].map((count) => (Math.ceil(low / step) + count) * step).filter((at) => at <= high);
  const text = (value) => Number(value.toPrecision(14));
  return values.map((value) => [value, Math.abs(value) >= 1e6 ? text(value).toExponential() : String(text(value))]);
}

// A plot's frame. `draw` gets a function from a point's values to its place, and returns the marks.
function plot(label, across, up, draw) {
  const x = (value) => FRAME.left + between(value, across.range) * (FRAME.right - FRAME.left);
  const y = (value) => FRAME.bottom - between(value, up.range) * (FRAME.bottom - FRAME.top);
  return svg(
    "svg",
    { viewBox: `0 0 ${FRAME.width} ${FRAME.height}`, class: "plot", role: "img", "aria-label": label },
    ticks(across).map(([value, text]) => [
      svg("line", { class: "grid", x1: x(value), x2: x(value), y1: FRAME.top, y2: FRAME.bottom }),
      svg("text", { x: x(value), y: FRAME.bottom + 17, "text-anchor": "middle" }, text),
    ]),
    ticks(up).map(([value, text]) => [
      svg("line", { class: "grid", x1: FRAME.left, x2: FRAME.right, y1: y(value), y2: y(value) }),
      svg("text", { x: FRAME.left - 6, y: y(value) + 4, "text-anchor": "end" }, text),
    ]),
    svg("text", { x: (FRAME.left + FRAME.right) / 2, y: FRAME.height - 6, "text-anchor": "middle" }, across.label),
    svg("text", { transform: `translate(12 ${FRAME.bottom / 2}) rotate(-90)`, "text-anchor": "middle" }, up.label),
    draw((valueAcross, valueUp) => `${x(valueAcross).toFixed(1)},${y(valueUp).toFixed(1)}`),
  );
}

function line(points, series, filled = false) {
  const kind = `series series-${series}${filled ? " filled" : ""}`;
  return svg("polyline", { points: points.join(" "), class: kind, "stroke-dasharray": DASHES[series] || null });
}

function legend(names) {
  const swatch = (series) => svg("svg", { viewBox: "0 0 30 8", "aria-hidden": "true" }, line(["0,4", "30,4"], series));
  return h("ul", { class: "legend" }, names.map((name, series) => h("li", {}, swatch(series), name)));
}

function rocChart(curves) {
  // Below the point where every curve still hugs the axis there is nothing to see.
  const floor = Math.max(0, ...SETTINGS.kept.filter((kept, place) => kept <= 80 && curves.every(({ roc }) => roc[place] <= 10)));
  const across = { label: "OOD accepted (%)", range: [0, 100] };
  const chart = plot("ROC curves", across, { label: "ID kept (%)", range: [floor, 100] }, (at) => [
    svg("polyline", { class: "guide", points: `${at(floor, floor)} ${at(100, 100)}` }),
    svg("polyline", { class: "guide", points: `${at(0, 95)} ${at(100, 95)}` }),
    curves
      .map(({ roc }, series) => {
        const points = roc.map((accepted, place) => at(accepted / 10, SETTINGS.kept[place]));
        return line([at(0, floor), ...points.slice(SETTINGS.kept.indexOf(floor)), at(100, 100)], series);
      })
      .reverse(),
  ]);
  return [chart, legend(curves.map((curve) => curve.name))];
}

function histogramChart(range, sides) {
  const top = Math.max(1, ...sides.flatMap((side) => side.bins)) / 9.5;
  const across = { label: "Score (higher means ID)", range };
  const chart = plot("Score histograms", across, { label: "Samples (%)", range: [0, top] }, (at) =>
    sides.map(({ bins }, series) => {
      const edge = (place) => range[0] + ((range[1] - range[0]) * place) / bins.length;
      const steps = bins.flatMap((share, place) => [at(edge(place), share / 10), at(edge(place + 1), share / 10)]);
      return line([at(range[0], 0), ...steps, at(range[1], 0)], series, true);
    }),
  );
  return [chart, legend(sides.map((side) => side.name))];
}

function whisker(mean, range) {
  const [low, high] = [mean.low ?? mean.value, mean.high ?? mean.value].map((end) => between(end, range));
  return h(
    "div",
    { class: "whisker", "aria-hidden": "true" },
    h("span", { class: "reach", style: `left:${percent(low)};width:${percent(high - low)}` }),
    h("span", { class: "dot", style: `left:${percent(between(mean.value, range))}` }),
  );
}

const bar = (share) => h("div", { class: "bar", style: `width:${percent(share)}`, "aria-hidden": "true" });

// One hue, and never so dark that black text fades on it.
const shade = (share) => `background:hsl(205 75% ${(98 - 42 * share).toFixed(0)}%);color:#000`;
