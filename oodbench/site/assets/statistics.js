// Ranks, intervals and ties for whichever sets are ticked. This is results/ranking.py for the browser, and a test
// holds the two to the same answers.

const sum = (values) => values.reduce((total, value) => total + value, 0);
const average = (values) => sum(values) / values.length;
const rootMeanSquare = (values) => Math.sqrt(average(values.map((value) => value * value)));
const less = (first, second) => first.map((value, index) => value - second[index]);

function deviation(values) {
  const centre = average(values);
  return Math.sqrt(sum(values.map((value) => (value - centre) ** 2)) / (values.length - 1));
}

const groupsOf = (page, chosen) => [...new Set(chosen.map((index) => page.sets[index].group.text))];
const inGroup = (page, chosen, group) => chosen.filter((index) => page.sets[index].group.text === group);
const weightings = (page) => (page.source ? ["set", "group"] : ["set", "group", "image"]);

// Pairs of a set's index and its share of the mean.
function weigh(page, chosen, by = "set") {
  const shares = chosen.map((index) => {
    const set = page.sets[index];
    return by === "image" ? set.count : by === "group" ? 1 / inGroup(page, chosen, set.group.text).length : 1;
  });
  const total = sum(shares);
  return chosen.map((index, place) => [index, shares[place] / total]);
}

function blend(weights, vectorOf) {
  let blended;
  for (const [index, weight] of weights) {
    const vector = vectorOf(index);
    blended ??= new Float64Array(vector.length);
    for (let place = 0; place < vector.length; place++) blended[place] += weight * vector[place];
  }
  return blended;
}

function deviationsOf(result, metric) {
  result.unpacked ??= Object.create(null);
  if (!result.unpacked[metric]) {
    const [step, packed] = result.replicates[metric].split(":");
    const bytes = atob(packed);
    result.unpacked[metric] = new Float64Array(bytes.length).map((_, at) => ((bytes.charCodeAt(at) << 24) >> 24) * step);
  }
  return result.unpacked[metric];
}

const sampleSize = (page, entry, metric, weights) =>
  entry.units[metric] ?? Math.min(page.idUnits, 1 / sum(weights.map(([index, weight]) => weight ** 2 / page.sets[index].units)));

function interval(value, error, size) {
  const [share, spread, squared] = [Math.min(value / 100, 1), error / 100, SETTINGS.z ** 2];
  const pull = squared * (spread > 0 ? spread ** 2 / Math.max(share * (1 - share), spread) : 1 / size);
  const centre = (share + pull / 2) / (1 + pull);
  const reach = Math.sqrt(pull * share * (1 - share) + pull ** 2 / 4) / (1 + pull);
  const unseen = squared / (size + squared);
  return {
    low: 100 * Math.max(0, Math.min(centre - reach, 1 - unseen)),
    high: 100 * Math.min(1, Math.max(centre + reach, unseen)),
  };
}

const runsOf = (entry, metric, weights) => blend(weights, (index) => entry.sets[index].metrics[metric]);

// Null if the entry lacks the metric on any of the sets: a mean over the others would not be comparable.
function meanOf(page, entry, metric, weights) {
  if (!weights.every(([index]) => entry.sets[index].metrics[metric])) return null;
  const runs = runsOf(entry, metric, weights);
  const sets = weights.map(([index]) => average(entry.sets[index].metrics[metric]));
  const mean = {
    runs,
    value: average(runs),
    overSeeds: runs.length > 1 ? deviation(runs) : null,
    overSets: sets.length > 1 && page.metrics.get(metric).perSet ? deviation(sets) : null,
  };
  if (!entry.sets[weights[0][0]].replicates?.[metric]) return mean;
  const deviations = blend(weights, (index) => deviationsOf(entry.sets[index], metric));
  const size = sampleSize(page, entry, metric, weights);
  return { ...mean, deviations, size, ...interval(mean.value, rootMeanSquare(deviations), size) };
}

function errorOfGap(first, second) {
  const size = Math.min(first.mean.size, second.mean.size);
  const seedError = (entry, runs) => (runs.length > 1 ? (entry.student * deviation(runs)) / runs.length ** 0.5 : 0);
  const paired = first.entry.seeds === second.entry.seeds && (first.entry.model.text === second.entry.model.text || first.entry.folds);
  const seeds = paired
    ? [seedError(first.entry, less(first.mean.runs, second.mean.runs))]
    : [first, second].map((row) => seedError(row.entry, row.mean.runs));
  return Math.hypot(rootMeanSquare(less(first.mean.deviations, second.mean.deviations)) || 100 / size, ...seeds);
}

// 1 for the highest. Values that differ only by rounding share a rank.
function ranksOf(values) {
  const order = [...values.keys()].sort((first, second) => values[second] - values[first]);
  const ranks = [];
  let ahead = 0;
  for (const index of order) {
    while (values[order[ahead]] > values[index] + 1e-9) ahead++;
    ranks[index] = ahead + 1;
  }
  return ranks;
}

function otherAverages(page, chosen) {
  const groups = groupsOf(page, chosen);
  const without = (group) => chosen.filter((index) => page.sets[index].group.text !== group);
  return [
    ...weightings(page).map((by) => weigh(page, chosen, by)),
    ...(groups.length > 1 ? groups.map((group) => weigh(page, without(group))) : []),
  ];
}

// The entries that have this metric on every chosen set, best first.
function ranked(page, chosen, metric, by) {
  const weights = weigh(page, chosen, by);
  const { direction } = page.metrics.get(metric);
  const rows = page.entries
    .map((entry, index) => ({ entry, index, mean: meanOf(page, entry, metric, weights) }))
    .filter((row) => row.mean);
  const ranks = [weights, ...otherAverages(page, chosen)].map((shares) =>
    ranksOf(rows.map((row) => direction * average(runsOf(row.entry, metric, shares)))),
  );
  rows.forEach((row, place) => {
    const own = ranks.map((list) => list[place]);
    Object.assign(row, { rank: own[0], best: Math.min(...own), worst: Math.max(...own) });
  });
  rows.sort((first, second) => first.rank - second.rank);
  if (rows[0]?.mean.deviations) {
    const behind = (row) => direction * (rows[0].mean.value - row.mean.value);
    const level = rows.filter((row) => behind(row) <= page.critical * errorOfGap(rows[0], row));
    for (const row of level) row.level = level.length > 1;
  }
  return rows;
}
