// The detail of a "routes" event is the array of routes to draw.
// Each route has `colour`, `stops` (id, name, lat, lon, time) and `ways`, which are its legs. A leg has `by`, the
// travel mode ("walk" or "ride"), and `points`, its path as [lon, lat] pairs.
const ROUTE_COLOURS = ["#6d28d9", "#be185d", "#1d4ed8", "#c2410c", "#047857", "#7c2d12", "#0e7490"];
let visibleRoutes = [];
subscribeToEvent("routes", (routes) => (visibleRoutes = routes));

function createRouteButton(route, index) {
  const stops = route.poi_ids.map((id) => placesById.get(id));
  const mapRoute = { colour: ROUTE_COLOURS[0], stops, ways: route.ways };
  const title = route.people ? `Taken by ${formatCount(route.people)} people` : `A suggestion for day ${index + 1}`;
  const button = createElement(
    "button",
    { className: "route", ariaPressed: false },
    createElement("b", {}, `${title} · ${route.km} km`),
    createElement("span", {}, stops.map((stop) => stop.name).join(" → ")),
  );
  button.onclick = () => {
    emitEvent("routes", button.ariaPressed === "true" ? [] : [mapRoute]);
    scrollToElement(getElement("map"));
  };
  subscribeToEvent("routes", (routes) => (button.ariaPressed = routes.includes(mapRoute)));
  return button;
}

function showRouteList() {
  const buttons = pageData.routes.map(createRouteButton);
  getElement("routes").hidden = !buttons.length;
  getElement("routes").querySelector(".route-list").append(...buttons);
}

showRouteList();
