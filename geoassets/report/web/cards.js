// The card, which is the detail panel of the selected place, and the panel of new places.
const OUTFLOW_TITLE_BY_FLOW_BASIS = {
  next_stop: "They go next to",
  same_day: "On the same day, they go to",
  same_person: "They also go to",
};

// `credits` are pairs of a text and an optional URL.
function createCreditLinks(credits, separator = ", ") {
  return credits.flatMap(([text, href], index) => [
    index ? separator : "",
    href ? createElement("a", { href }, text) : text,
  ]);
}

function createFigure({ src, credit }, alt) {
  const caption = credit && createElement("figcaption", {}, ...createCreditLinks(credit));
  return createElement("figure", {}, createElement("img", { src, alt }), caption);
}

function createCardHeader(place) {
  const details = [place.category, place.opening_hours, !hasPosition(place) && "no known position"];
  let popularity = "New: nobody has visited it yet";
  if (!place.is_new) {
    popularity = formatPopularity(place);
    if ("visitors" in place) {
      popularity += `: ${formatCount(place.visitors)} visitors and ${formatCount(place.residents)} residents`;
    }
  }
  const figures = place.pictures?.map((picture) => createFigure(picture, place.name));
  return createElement(
    "div",
    {},
    createElement("h2", {}, place.name),
    createElement("p", { className: "note" }, details.filter(Boolean).join(" · ")),
    createElement("p", { className: "count" }, popularity),
    figures && createElement("div", { className: "pictures" }, ...figures),
  );
}

// Returns null if `nodes` is missing or empty.
function createCardSection(title, nodes) {
  return nodes?.length ? createElement("div", {}, createElement("h3", {}, title), ...nodes) : null;
}

// `flows` are pairs of a place id and a user count. Returns null if `flows` is missing.
function createFlowSection(title, flows) {
  if (!flows) return null;
  const rows = flows.map(([id, userCount]) => [
    createPlaceButton(placesById.get(id)),
    { value: userCount, text: formatCount(userCount), colour: BLUE },
  ]);
  return createCardSection(title, [createBarChart(rows)]);
}

function createPlaceChip(id) {
  const properties = { className: "chip", onclick: () => selectAndScrollToPlace(id) };
  return createElement("button", properties, placesById.get(id).name);
}

function showCard(place) {
  const card = getElement("card");
  const header = createCardHeader(place);
  const sections = [
    createFlowSection("People come from", place.from),
    createFlowSection(OUTFLOW_TITLE_BY_FLOW_BASIS[pageData.flow_basis], place.to),
    createCardSection("Busy times", createBusyTimeCharts(place)),
    createCardSection("Tags", place.tags?.map((tag) => createElement("span", { className: "chip" }, tag))),
    createCardSection(place.is_new ? "Resembles" : "Similar places", place.alike?.map(createPlaceChip)),
  ];
  // Removing a focused button would reset the focus to the top of the page, so move it to the new header.
  const hadFocus = card.contains(document.activeElement);
  card.replaceChildren(header, ...sections.filter(Boolean));
  if (hadFocus) {
    header.tabIndex = -1;
    header.focus({ preventScroll: true });
  }
  card.parentElement.scrollTop = 0;
  emitEvent("card", place);
}

function showFirstCard() {
  if (pageData.places.length) showCard(pageData.places[0]);
}

function createPlaceTile(place) {
  const picture = place.pictures && createElement("img", { src: place.pictures[0].src, alt: "" });
  const text = place.is_new ? `${place.name} (new)` : place.name;
  return createElement("button", { className: "tile", onclick: () => selectAndScrollToPlace(place.id) }, picture, text);
}

function showNewPlaces() {
  const panel = getElement("new-places");
  for (const place of pageData.places.filter((place) => place.is_new).slice(0, 24)) {
    const similarPlaces = (place.alike ?? []).map((id) => placesById.get(id));
    const tiles = [place, ...similarPlaces].map(createPlaceTile);
    panel.hidden = false;
    panel.append(createElement("div", { className: "resemblance" }, ...tiles));
  }
}

showNewPlaces();
subscribeToEvent("place", showCard);
subscribeToEvent("reset", showFirstCard);
showFirstCard();
