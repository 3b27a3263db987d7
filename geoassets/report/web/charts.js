// The bar and column charts. `pageData`, `visitedPlaces` and the colours are defined in shared.js.
const TIME_BIN_LABELS = {
  hours: Array.from({ length: 24 }, (_, hour) => `${hour}:00`),
  weekdays: ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
  months: ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
};

function createPlaceButton(place) {
  return createElement("button", { title: place.name, onclick: () => selectAndScrollToPlace(place.id) }, place.name);
}

// `value` is the bar's length, from 0 to 1.
function createBar({ value, text, colour = TEAL }) {
  const fill = createElement("i", { style: `--share:${value};--colour:${colour}` });
  return createElement("div", { className: "bar" }, fill, text);
}

// `rows` are pairs of a heading element and `{ value, text, colour }`. Values are scaled by their maximum.
function createBarChart(rows) {
  const maxValue = Math.max(...rows.map(([, bar]) => bar.value)) || 1;
  const cells = rows.flatMap(([heading, bar]) => [heading, createBar({ ...bar, value: bar.value / maxValue })]);
  return createElement("div", { className: "rows" }, ...cells);
}

// A missing item of `values` is a count that was suppressed because it is below three.
function createColumnChart(labels, values, ticks) {
  const maxValue = Math.max(...values.filter(Boolean));
  const formatTitle = (index) =>
    `${labels[index]}: ${values[index] ? formatCount(values[index]) : "fewer than three"} people`;
  const bars = labels.map((_, index) => {
    const heightPercent = (100 * (values[index] ?? 0)) / maxValue;
    return createElement("i", { title: formatTitle(index), style: `height:${heightPercent}%` });
  });
  return createElement(
    "div",
    { role: "img", ariaLabel: `Busiest at ${formatTitle(values.indexOf(maxValue))}` },
    createElement("div", { className: "peak" }, `${formatCount(maxValue)} people`),
    createElement("div", { className: labels.length > 60 ? "columns long" : "columns" }, ...bars),
    createElement("div", { className: "ticks" }, ...ticks.map((tick) => createElement("span", {}, tick))),
  );
}

// `histograms` maps keys of TIME_BIN_LABELS to pairs of a bin index and a user count.
function createBusyTimeCharts(histograms) {
  return Object.entries(TIME_BIN_LABELS).flatMap(([unit, labels]) => {
    const userCounts = new Map(histograms[unit]);
    if (!userCounts.size) return [];
    const values = labels.map((_, index) => userCounts.get(index));
    const ticks = unit === "hours" ? labels.map((_, hour) => (hour % 3 === 0 ? String(hour) : "")) : labels;
    return createColumnChart(labels, values, ticks);
  });
}

function addChartPanel(title, note, charts, className = "") {
  const header = [createElement("h2", {}, title), createElement("p", { className: "note" }, note)];
  getElement("charts").append(createElement("div", { className: `panel ${className}` }, ...header, ...charts));
}

function addPopularityChart() {
  if (!visitedPlaces.length) return;
  const rows = visitedPlaces
    .slice(0, 15)
    .map((place) => [createPlaceButton(place), { value: place.people, text: formatCount(place.people) }]);
  addChartPanel("Most visited places", "People, each counted once", [createBarChart(rows)]);
}

function addUserKindChart() {
  const { totals } = pageData;
  const places = visitedPlaces.filter((place) => "visitors" in place).slice(0, 14);
  if (!totals.visitors || !totals.residents || !places.length) return;

  function createBars(userKind, colour) {
    const counts = places.map((place) => place[userKind]);
    const maxCount = Math.max(...counts) || 1;
    return counts.map((count) =>
      createBar({ value: count / maxCount, text: formatPercent(count / totals[userKind]), colour }),
    );
  }

  const visitorBars = createBars("visitors", TEAL);
  const residentBars = createBars("residents", AMBER);
  const titles = ["", `${formatCount(totals.visitors)} visitors`, `${formatCount(totals.residents)} residents`];
  const headerCells = titles.map((title) => createElement("b", {}, title));
  const cells = places.flatMap((place, index) => [createPlaceButton(place), visitorBars[index], residentBars[index]]);
  const table = createElement("div", { className: "rows paired" }, ...headerCells, ...cells);
  addChartPanel("Visitors beside residents", "The share of each who went there", [table]);
}

function addTimelineChart() {
  const { months } = pageData;
  if (months.length <= 1) return;
  const labels = months.map(([month]) => `${TIME_BIN_LABELS.months[month.slice(5) - 1]} ${month.slice(0, 4)}`);
  const userCounts = months.map(([, userCount]) => userCount);
  const monthsPerTick = Math.ceil(months.length / 4);
  const yearsPerTick = Math.ceil(months.length / 96);
  const ticks = months.map(([month], index) => {
    if (months.length < 24) return index % monthsPerTick === 0 ? labels[index] : "";
    const year = month.slice(0, 4);
    return month.endsWith("-01") && year % yearsPerTick === 0 ? year : "";
  });
  const note = "A rise or a fall may be in how many people shared their photos or check-ins, and not in the city.";
  addChartPanel("People in each month", note, [createColumnChart(labels, userCounts, ticks)], "timeline");
}

function addBusyTimeCharts() {
  const charts = createBusyTimeCharts(pageData.busy);
  if (charts.length) addChartPanel("When people come", "People at any place, over the whole period", charts, "busy");
}

function addScoreCharts() {
  for (const [task, { measure, methods }] of Object.entries(pageData.scores)) {
    const rows = methods.map(({ name, method, value, error }) => {
      const text = `${formatPercent(value)} ± ${(100 * error).toFixed(1)}`;
      const colour = method.startsWith("default") ? TEAL : GREY;
      return [createElement("span", {}, name), { value, text, colour }];
    });
    const note = `${measure}. Measured on ${formatCount(methods[0].people)} people; a gap within the ± may be chance.`;
    addChartPanel(`How good are the ${task}?`, note, [createBarChart(rows)], "scores");
  }
}

addPopularityChart();
addUserKindChart();
addTimelineChart();
addBusyTimeCharts();
addScoreCharts();
