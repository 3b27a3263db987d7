// The MapLibre map with its legend, controls and event handlers. `pageData` is defined in shared.js.
const LEGEND_TEXT_BY_FLOW_BASIS = {
  next_stop: "People who went straight on to the next place",
  same_day: "People at both on one day",
  same_person: "People at both",
};
const STOP_RADIUS_PIXELS = 11;

function setMapStatusText(text) {
  getElement("map-note").textContent = text;
}

// Returns the new checkbox. `onChange` receives its checked state.
function addLayerToggle(label, checked, onChange) {
  const checkbox = createElement("input", { type: "checkbox", checked, defaultChecked: checked });
  checkbox.onchange = () => onChange(checkbox.checked);
  getElement("layers").append(createElement("label", {}, checkbox, label));
  return checkbox;
}

function drawLegend(flows, routes) {
  const entries = [];
  const addEntry = (text, className, style = "") =>
    entries.push(createElement("span", {}, createElement("i", { className, style }), text));
  const hasTravelMode = (mode) => routes.some((route) => route.ways.some((leg) => leg.by === mode));
  const maxUserCount = visitedPlaces[0]?.people ?? 0;
  const magnitude = 10 ** Math.floor(Math.log10(maxUserCount));
  for (const userCount of [magnitude / 10, magnitude * Math.floor(maxUserCount / magnitude)]) {
    if (userCount >= 3) {
      addEntry(`${formatCount(userCount)} people`, "dot", `--size:${2 * computeCircleRadius(userCount)}px`);
    }
  }
  if (locatedPlaces.some((place) => place.is_new)) addEntry("New place", "dot", `--colour:${AMBER}`);
  if (flows.length) addEntry(LEGEND_TEXT_BY_FLOW_BASIS[pageData.flow_basis], "stroke");
  if (hasTravelMode("walk")) addEntry("Walk", "stroke", `--colour:${routes[0].colour}`);
  if (hasTravelMode("ride")) addEntry("Ride", "stroke", `--colour:${routes[0].colour};--dash:dotted`);
  if (pageData.density.cells.length && !routes.length) addEntry("Where people take photos", "glow");
  if (locatedPlaces.some((place) => place.outline)) addEntry("A place's extent", "area");
  getElement("legend").replaceChildren(...entries);
}

// Sets the CSS variables with which map.css scales the canvas to the printed page.
function setPrintSize(map) {
  const canvasStyle = getComputedStyle(map.getCanvas());
  const width = parseFloat(canvasStyle.width);
  const height = parseFloat(canvasStyle.height);
  const { style } = map.getContainer();
  style.setProperty("--width", width);
  style.setProperty("--height", height);
  style.setProperty("--print-zoom", Math.min(660 / width, 520 / height));
}

function createMap() {
  const container = getElement("map");
  container.hidden = false;
  const initialBounds = computeBounds(findCorePlaces().map(getPosition));
  const fitOptions = { padding: container.clientWidth < 500 ? 28 : 48, maxZoom: 16.5 };
  const map = new maplibregl.Map({
    container, style: createMapStyle(), bounds: initialBounds, fitBoundsOptions: fitOptions,
    maxZoom: 19, maxPitch: 0, dragRotate: false, attributionControl: false,
    // On touch screens, one finger scrolls the page and two pan the map.
    cooperativeGestures: matchMedia("(pointer: coarse)").matches,
    // Printing reads the drawing buffer.
    canvasContextAttributes: { preserveDrawingBuffer: true },
  });
  map.touchZoomRotate.disableRotation();
  map.keyboard.disableRotation();
  map.addControl(new maplibregl.NavigationControl({ showCompass: false }));
  map.addControl(new maplibregl.ScaleControl());
  map.on("styleimagemissing", ({ id }) => map.addImage(id, renderMapImage(id), { pixelRatio: 2 }));
  map.on("error", (event) => {
    if (event.sourceId !== "tiles") console.error(event.error);
  });
  addEventListener("beforeprint", () => setPrintSize(map));
  return { map, initialBounds, fitOptions };
}

// Returns the nearest place that is rendered within 6 pixels of the screen point, or undefined.
function findPlaceAt(map, { x, y }) {
  const features = map.queryRenderedFeatures([[x - 6, y - 6], [x + 6, y + 6]], { layers: ["places"] });
  const places = features.map((feature) => placesById.get(feature.properties.id));
  const getDistance = (place) => map.project(getPosition(place)).dist({ x, y }) - getPlaceRadius(place) / 2;
  return places.toSorted((a, b) => getDistance(a) - getDistance(b))[0];
}

function addStopMarkers(map, route) {
  return route.stops.map((stop, index) => {
    const properties = { className: "stop", style: `--colour:${route.colour}`, ariaLabel: stop.name };
    const element = createElement("div", properties, String(index + 1));
    return new maplibregl.Marker({ element }).setLngLat(getPosition(stop)).addTo(map);
  });
}

function createRouteFeatures({ ways, colour }) {
  return ways.map(({ by, points }) => createFeature("LineString", points.map(unwrapLongitude), { by, colour }));
}

// Adds the attribution control. Returns a function that shows the embedded map's credits followed by `extraCredits`.
function addCreditControl(map) {
  const control = createElement("div", { className: "maplibregl-ctrl credit" });
  function setExtraCredits(extraCredits) {
    const uniqueCredits = [...new Map([...pageData.map_credits, ...extraCredits])];
    control.replaceChildren(...createCreditLinks(uniqueCredits, " · "));
  }
  map.addControl({ onAdd: () => control }, "bottom-right");
  setExtraCredits([]);
  return setExtraCredits;
}

function setUpMap({ map, initialBounds, fitOptions }) {
  const placeLabelTargets = locatedPlaces.map((place) => ({ place, radius: getPlaceRadius(place) }));
  const layerToggles = {};
  let selectedPlace = null;
  let routes = [];
  let labelMarkers = [];
  let stopMarkers = [];

  const isLayerVisible = (layer) => layerToggles[layer]?.checked && !routes.length;

  // Returns the targets of `addLabels`: the selected place, then the routes' stops or all places, by popularity.
  function getLabelTargets() {
    const stopLabelTargets = routes
      .flatMap((route) => route.stops)
      .map((stop) => ({ place: placesById.get(stop.id) ?? stop, radius: STOP_RADIUS_PIXELS, time: stop.time }))
      .toSorted((a, b) => (b.place.people ?? 0) - (a.place.people ?? 0));
    const targets = (routes.length ? stopLabelTargets : placeLabelTargets)
      .filter(({ place }) => place !== selectedPlace);
    if (!selectedPlace || !hasPosition(selectedPlace)) return targets;
    const radius = Math.max(getPlaceRadius(selectedPlace) + 4, routes.length ? STOP_RADIUS_PIXELS : 0);
    return [{ place: selectedPlace, radius }, ...targets];
  }

  function drawFlowsAndLabels() {
    selectVisibleWorldCopy(map);
    const flows = isLayerVisible("flows") ? selectFlows(map, selectedPlace) : [];
    map.getSource("flows").setData(createFlowFeatures(flows));
    labelMarkers.forEach((marker) => marker.remove());
    labelMarkers = addLabels(map, getLabelTargets(), flows, routes, selectedPlace);
    drawLegend(flows, routes);
  }

  function drawOverlays() {
    map.getSource("routes").setData(createFeatureCollection(routes.flatMap(createRouteFeatures)));
    map.setFilter("chosen", selectedPlace ? matchProperty("id", selectedPlace.id) : false);
    map.setPaintProperty("places", "circle-opacity", routes.length ? 0.25 : 0.85);
    for (const layer of ["density", "outlines"]) {
      map.setLayoutProperty(layer, "visibility", isLayerVisible(layer) ? "visible" : "none");
    }
    stopMarkers.forEach((marker) => marker.remove());
    stopMarkers = routes.flatMap((route) => addStopMarkers(map, route));
    drawFlowsAndLabels();
  }

  // Centres the map on `place`, at a zoom that shows its three largest inflows and outflows.
  function panToPlace(place) {
    const [lon, lat] = getPosition(place);
    const largestFlows = [...(place.from ?? []).slice(0, 3), ...(place.to ?? []).slice(0, 3)];
    const neighbourPoints = largestFlows.map(([id]) => placesById.get(id)).filter(hasPosition).map(getPosition);
    // Reflecting each point about `place` makes the bounds symmetric around it.
    const reflectPoint = ([x, y]) => [2 * lon - x, Math.max(-85, Math.min(85, 2 * lat - y))];
    const points = neighbourPoints.flatMap((point) => [point, reflectPoint(point)]);
    const initialZoom = map.cameraForBounds(initialBounds, fitOptions).zoom;
    const zoom = points.length && !routes.length
      ? Math.max(initialZoom, map.cameraForBounds(computeBounds(points), fitOptions).zoom)
      : Math.max(map.getZoom(), initialZoom + 1);
    map.easeTo({ center: [lon, lat], zoom });
  }

  const setExtraCredits = addCreditControl(map);
  if (pageData.flows.length) layerToggles.flows = addLayerToggle("Flows", true, drawOverlays);
  if (pageData.density.cells.length) layerToggles.density = addLayerToggle("Photos", true, drawOverlays);
  if (locatedPlaces.some((place) => place.outline)) {
    layerToggles.outlines = addLayerToggle("Extents", true, drawOverlays);
  }
  setUpTiles(map, setExtraCredits);
  map.on("moveend", drawFlowsAndLabels);
  map.on("mousemove", (event) => {
    const place = findPlaceAt(map, event.point);
    map.getCanvas().style.cursor = place ? "pointer" : "";
    map.getCanvas().title = place ? `${place.name}: ${formatPopularity(place)}` : "";
  });
  map.on("click", ({ lngLat, point }) => {
    handleMapClick({ lat: lngLat.lat, lon: lngLat.wrap().lng }, findPlaceAt(map, point));
  });
  subscribeToEvent("place", (place) => {
    selectedPlace = place;
    drawOverlays();
    if (hasPosition(place)) panToPlace(place);
  });
  subscribeToEvent("routes", (newRoutes) => {
    selectedPlace = null;
    routes = newRoutes;
    drawOverlays();
    const points = getRoutePoints(routes);
    if (points.length) map.fitBounds(computeBounds(points), { ...fitOptions, linear: true });
  });
  getElement("reset").hidden = false;
  getElement("reset").onclick = () => {
    for (const checkbox of Object.values(layerToggles)) checkbox.checked = true;
    emitEvent("routes", []);
    emitEvent("reset");
    map.fitBounds(initialBounds, { ...fitOptions, linear: true });
  };
  drawOverlays();
  // The plan of a shared URL may have loaded before the map's style, so replay its event.
  if (visibleRoutes.length) emitEvent("routes", visibleRoutes);
}

// Returns the map, or undefined if no place has a position or WebGL is unavailable.
function initializeMap() {
  if (!locatedPlaces.length) {
    setMapStatusText("There is no map, because no place that is shown has a position.");
    return;
  }
  try {
    const mapView = createMap();
    mapView.map.once("style.load", () => setUpMap(mapView));
    return mapView.map;
  } catch (error) {
    if (!/webgl/i.test(error.message)) throw error;
    getElement("map").hidden = true;
    setMapStatusText(
      "The map needs WebGL, which this browser lacks or has turned off. " +
        "Search, and the rest of the page, work without it.",
    );
  }
}

const cityMap = initializeMap();
