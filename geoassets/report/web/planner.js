// The trip planner of the served page. `trip` is the JSON body of POST /cities/{city}/plans; `start` is the hotel.
// The URL fragment stores all of `trip`. The server returns the same plan for the same request.
const PLACE_KIND_LABELS = {
  museum: "Museums", park: "Parks", church: "Churches", castle: "Castles", monument: "Monuments", viewpoint: "Views",
  square: "Squares", ruin: "Ruins", temple: "Temples", mosque: "Mosques", synagogue: "Synagogues", theatre: "Theatres",
  tower: "Towers", bridge: "Bridges", beach: "Beaches", zoo: "Zoos", amusement: "Amusements", food: "Food",
  shopping: "Shopping", sport: "Sport",
};
const MILLISECONDS_PER_DAY = 864e5;
const tripForm = getElement("wishes");
const stopNamesById = new Map();
let trip, hotelMarker, isSelectingHotel, abortController;

const getPlaceName = (id) => placesById.get(id)?.name ?? stopNamesById.get(id) ?? id;
const getPlaceStops = (day) => day.stops.filter((stop) => stop.kind === "place");

function formatDuration(minutes) {
  const roundedMinutes = Math.round(minutes);
  if (roundedMinutes < 60) return `${Math.max(1, roundedMinutes)} min`;
  const hours = Math.floor(roundedMinutes / 60);
  const remainingMinutes = roundedMinutes % 60;
  return remainingMinutes ? `${hours} h ${remainingMinutes} min` : `${hours} h`;
}

// `timestamp` is in the city's local time. Parsing and formatting it as UTC keeps the browser's time zone from
// shifting it, and adding 30 seconds rounds it to the nearest minute.
function formatLocalTime(timestamp, options = { timeStyle: "short" }) {
  const date = new Date(Date.parse(`${timestamp}Z`) + 30000);
  return date.toLocaleString("en-GB", { timeZone: "UTC", ...options });
}

// Returns tomorrow's date in the city's time zone, as YYYY-MM-DD.
function getTomorrowInCity() {
  const today = new Date().toLocaleDateString("sv", { timeZone: pageData.timezone ?? undefined }); // Swedish: ISO 8601.
  return new Date(Date.parse(today) + MILLISECONDS_PER_DAY).toISOString().slice(0, 10);
}

function readTripFromUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const start = parameters.get("start")?.split(",").map(Number);
  const isValidStart = start?.length === 2 && Math.abs(start[0]) <= 90 && Math.abs(start[1]) <= 180;
  trip = {
    start: isValidStart ? start : null,
    days: parameters.get("days") ?? "1",
    first_day: parameters.get("first_day") ?? getTomorrowInCity(),
  };
  for (const name of ["like", "include", "exclude"]) trip[name] = parameters.getAll(name);
  updateTrip({});
}

function writeTripToUrl() {
  const fragment = new URLSearchParams();
  for (const [name, value] of Object.entries({ ...trip, start: trip.start.join(",") })) {
    for (const item of [value].flat()) fragment.append(name, item);
  }
  const query = new URLSearchParams({ city: pageData.city });
  history.replaceState(null, "", `?${query}#${fragment}`);
}

function showPlanStatus(text, isError = false) {
  Object.assign(getElement("plan-note"), { textContent: text, className: isError ? "note failed" : "note" });
}

function showPlanError(error) {
  if (error.name === "AbortError") return;
  showPlanStatus(error instanceof TypeError ? "The server cannot be reached. Try again." : error.message, true);
}

function showTab(name) {
  for (const [tab, panelId] of [["plan", "planner"], ["card", "card"]]) {
    getElement(`${tab}-tab`).ariaPressed = tab === name;
    getElement(panelId).hidden = tab !== name;
  }
}

function formatHotelText() {
  if (!isSelectingHotel) return `Your hotel: ${trip.start.map((degrees) => degrees.toFixed(4)).join(", ")}`;
  if (getElement("map").hidden) return "Find a place near your hotel, and choose Stay here.";
  return "Click your hotel on the map, or find a place and choose Stay here.";
}

function createConstraintChip(label, id) {
  const name = getPlaceName(id);
  const properties = {
    className: "chip", ariaLabel: `Undo: ${label} ${name}`, onclick: () => setPlaceConstraint(id, null),
  };
  return createElement("button", properties, `${label}: ${name} ×`);
}

function renderTripForm() {
  getElement("hotel-text").textContent = formatHotelText();
  getElement("move-hotel").hidden = isSelectingHotel;
  for (const name of ["days", "first_day"]) {
    if (tripForm[name].value !== trip[name]) tripForm[name].value = trip[name];
  }
  for (const checkbox of tripForm.querySelectorAll("[name=like]")) {
    checkbox.checked = trip.like.includes(checkbox.value);
  }
  getElement("choices").replaceChildren(
    ...trip.include.map((id) => createConstraintChip("Pinned", id)),
    ...trip.exclude.map((id) => createConstraintChip("Dropped", id)),
  );
  if (trip.start) hotelMarker?.setLngLat(unwrapLongitude(trip.start.toReversed())).addTo(cityMap);
}

// `constraint` is "include", "exclude", or null to remove place `id` from both lists.
function setPlaceConstraint(id, constraint) {
  const changes = {
    include: trip.include.filter((otherId) => otherId !== id),
    exclude: trip.exclude.filter((otherId) => otherId !== id),
  };
  if (constraint) changes[constraint].push(id);
  updateTrip(changes);
}

function setHotel(lat, lon) {
  updateTrip({ start: [lat, lon].map((degrees) => Number(degrees.toFixed(5))) });
}

async function fetchPlan(format, signal) {
  // `fetch` rejects a URL with credentials, which a relative URL would inherit from the page's.
  const baseUrl = location.origin + location.pathname;
  const url = `${baseUrl}cities/${encodeURIComponent(pageData.city)}/plans?format=${format}`;
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(trip), signal });
  if (!response.ok) {
    const body = await response.json().catch(() => ({}));
    throw new Error(body.detail ?? "The server could not answer. Try again.");
  }
  return response;
}

// Applies `changes` to `trip` and, if it has a start, requests a new plan in place of any pending one.
async function updateTrip(changes) {
  Object.assign(trip, changes);
  isSelectingHotel = !trip.start;
  showTab("plan");
  renderTripForm();
  showPlanStatus(trip.start ? "Planning…" : "");
  if (!trip.start) return;
  writeTripToUrl();
  abortController?.abort();
  abortController = new AbortController();
  getElement("days").ariaBusy = true;
  try {
    const response = await fetchPlan("json", abortController.signal);
    renderPlan(await response.json());
  } catch (error) {
    if (error.name !== "AbortError") renderPlan([]);
    showPlanError(error);
  }
}

function getStopName(stop) {
  if (stop.kind === "base") return "Your hotel";
  return stop.kind === "place" ? getPlaceName(stop.poi_id) : "Lunch";
}

function createStopButtons(id, name) {
  const isPinned = trip.include.includes(id);
  const togglePin = () => setPlaceConstraint(id, isPinned ? null : "include");
  return [
    createElement("button", { ariaLabel: `Pin ${name}`, ariaPressed: isPinned, onclick: togglePin }, "Pin"),
    createElement("button", { ariaLabel: `Drop ${name}`, onclick: () => setPlaceConstraint(id, "exclude") }, "Drop"),
  ];
}

// `visitNumber` counts the day's visits from 1, and is 0 for the hotel and for lunch.
function createStopRow(stop, visitNumber) {
  const name = getStopName(stop);
  const details = [
    stop.walk_minutes && `${formatDuration(stop.walk_minutes)} ${stop.by}`,
    stop.stay_minutes && `stay ${formatDuration(stop.stay_minutes)}`,
    stop.note,
  ];
  const detailsElement = createElement("small", {}, details.filter(Boolean).join(" · "));
  const buttons = visitNumber ? createStopButtons(stop.poi_id, name) : [];
  return createElement(
    "li",
    {},
    createElement("time", {}, formatLocalTime(stop.arrives_at)),
    visitNumber ? createElement("span", { className: "stop" }, String(visitNumber)) : createElement("span"),
    createElement("span", {}, createElement("span", { className: "name" }, name), detailsElement),
    createElement("span", { className: "screen-only" }, ...buttons),
  );
}

function createDayRoute(day, dayIndex) {
  const stops = getPlaceStops(day).map(({ poi_id: id, lat, lon, arrives_at: arrivesAt }) => ({
    id, name: getPlaceName(id), lat, lon, time: formatLocalTime(arrivesAt),
  }));
  return { colour: ROUTE_COLOURS[dayIndex % ROUTE_COLOURS.length], stops, ways: day.ways };
}

function createDayHeading(day, dayIndex, onclick) {
  const placeCount = day.poi_ids.length;
  const noun = placeCount > 1 ? "places" : "place";
  const summary = placeCount ? `${placeCount} ${noun}, ${day.walked_km.toFixed(1)} km on foot` : "A free day";
  const date = formatLocalTime(day.stops[0].arrives_at, { weekday: "long", day: "numeric", month: "long" });
  return createElement(
    "button",
    { title: "Show this day alone on the map", ariaPressed: false, onclick },
    createElement("b", {}, `Day ${dayIndex + 1}, ${date}`),
    createElement("small", {}, summary),
  );
}

function createDaySection(day, heading, colour) {
  const visits = getPlaceStops(day);
  const stopList = createElement("ol", {}, ...day.stops.map((stop) => createStopRow(stop, visits.indexOf(stop) + 1)));
  return createElement("section", { className: "day", style: `--colour:${colour}` }, heading, stopList);
}

function formatPlanNote(days) {
  if (!days.length) return "";
  const hasRides = days.some((day) => day.stops.some((stop) => stop.travel_source === "ride_estimate"));
  const rideNote = hasRides ? " The times of rides are estimates." : "";
  const credit = days.find((day) => day.credit)?.credit ?? "";
  return `This is a suggestion.${rideNote} ${credit}`;
}

function renderPlan(days) {
  for (const stop of days.flatMap(getPlaceStops)) stopNamesById.set(stop.poi_id, stop.name);
  const routes = days.map(createDayRoute);
  const headings = days.map((day, index) => createDayHeading(day, index, () => toggleDay(index)));

  // Switches the map between the route of one day and all routes.
  function toggleDay(dayIndex) {
    const isSelected = headings[dayIndex].ariaPressed !== "true";
    headings.forEach((heading, index) => (heading.ariaPressed = isSelected && index === dayIndex));
    emitEvent("routes", isSelected ? [routes[dayIndex]] : routes);
    scrollToElement(getElement("map"));
  }

  const container = getElement("days");
  const hadFocus = container.contains(document.activeElement);
  container.replaceChildren(...days.map((day, index) => createDaySection(day, headings[index], routes[index].colour)));
  if (hadFocus) headings[0]?.focus({ preventScroll: true });
  container.ariaBusy = false;
  getElement("sharing").hidden = !days.length;
  showPlanStatus(formatPlanNote(days));
  renderTripForm();
  emitEvent("routes", routes);
}

async function downloadPlan(format) {
  const response = await fetchPlan(format);
  const href = URL.createObjectURL(await response.blob());
  createElement("a", { href, download: `${pageData.city}.${format}` }).click();
}

async function copyShareUrl() {
  const url = location.origin + location.pathname + location.search + location.hash;
  const isCopied = await navigator.clipboard?.writeText(url).then(() => true, () => false);
  showPlanStatus(`${isCopied ? "Copied." : "Share this address."} It shows where your hotel is: ${url}`);
}

function addCardActions(place) {
  if (!hasPosition(place)) return;
  const buttons = [
    createElement("button", { onclick: () => setPlaceConstraint(place.id, "include") }, "Pin to my trip"),
    createElement("button", { onclick: () => setHotel(place.lat, place.lon) }, "Stay here"),
  ];
  getElement("card").firstChild.append(createElement("div", { className: "actions screen-only" }, ...buttons));
}

function addInterestCheckboxes() {
  const availableKinds = new Set(pageData.places.map((place) => place.kind));
  for (const [kind, label] of Object.entries(PLACE_KIND_LABELS)) {
    if (!availableKinds.has(kind)) continue;
    const checkbox = createElement("input", { type: "checkbox", name: "like", value: kind });
    getElement("interests").append(createElement("label", { className: "chip" }, checkbox, label));
  }
  getElement("interests").hidden = !tripForm.like;
}

addInterestCheckboxes();
tripForm.onsubmit = (event) => event.preventDefault();
tripForm.onchange = () => {
  if (!tripForm.checkValidity()) {
    showPlanStatus(`The first day is invalid. ${tripForm.first_day.validationMessage}`, true);
    return;
  }
  const like = new FormData(tripForm).getAll("like");
  updateTrip({ days: tripForm.days.value, first_day: tripForm.first_day.value, like });
};
getElement("move-hotel").onclick = () => {
  isSelectingHotel = true;
  renderTripForm();
};
for (const tab of ["plan", "card"]) getElement(`${tab}-tab`).onclick = () => showTab(tab);
for (const format of ["gpx", "ics"]) {
  getElement(`save-${format}`).onclick = () => downloadPlan(format).catch(showPlanError);
}
getElement("share").onclick = copyShareUrl;
document.addEventListener("point", (event) => {
  if (!isSelectingHotel) return;
  event.preventDefault();
  setHotel(event.detail.lat, event.detail.lon);
});
subscribeToEvent("card", addCardActions);
subscribeToEvent("place", () => showTab("card"));
addEventListener("hashchange", readTripFromUrl);
if (cityMap) {
  hotelMarker = new maplibregl.Marker({ color: "#1c2b33", scale: 0.85, draggable: true, className: "hotel" });
  hotelMarker.on("dragend", () => setHotel(hotelMarker.getLngLat().lat, hotelMarker.getLngLat().wrap().lng));
}
showFirstCard();
readTripFromUrl();
