// Globals for the other scripts: page.html concatenates all of them into one scope.
// `pageData` is the template context that page.py builds. A place's `people` is its count of distinct users.
const getElement = (id) => document.getElementById(id);
const pageData = JSON.parse(getElement("content").textContent);
const placesById = new Map(pageData.places.map((place) => [place.id, place]));
const visitedPlaces = pageData.places.filter((place) => !place.is_new);
const TEAL = "#0f766e", AMBER = "#d97706", BLUE = "#3b5b8c", GREY = "#a9b6bc";
const areFlowsDirected = pageData.flow_basis === "next_stop";
const hasPosition = (place) => "lat" in place;
const formatCount = (count) => count.toLocaleString("en");
const formatPercent = (share) => `${(100 * share).toFixed(share < 0.095 ? 1 : 0)}%`;
const formatPopularity = (place) => (place.is_new ? "new" : `${formatCount(place.people)} people`);

// Skips falsy `children`. Strings are appended as text nodes and never parsed as HTML.
function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

// Components communicate only through events, so the rest of the page works when the map is unavailable.
const emitEvent = (name, detail) => document.dispatchEvent(new CustomEvent(name, { detail }));
const subscribeToEvent = (name, listener) => document.addEventListener(name, (event) => listener(event.detail));
const selectPlace = (id) => emitEvent("place", placesById.get(id));
const scrollToElement = (node) => node.scrollIntoView({ behavior: "smooth", block: "nearest" });

// Selects `place`, unless the planner cancels the "point" event to use `point` as the hotel's position.
function handleMapClick(point, place) {
  const isDefaultAllowed = document.dispatchEvent(new CustomEvent("point", { detail: point, cancelable: true }));
  if (isDefaultAllowed && place) selectPlace(place.id);
}

function selectAndScrollToPlace(id) {
  selectPlace(id);
  scrollToElement(getElement(getElement("map").hidden ? "card" : "map"));
}
