// The MapLibre style: its GeoJSON sources, its layers, and the images that the layers request.
const interpolateByZoom = (...stops) => ["interpolate", ["exponential", 1.5], ["zoom"], ...stops];
const matchProperty = (name, value) => ["==", ["get", name], value];
const matchGeometryType = (type) => ["in", type, ["geometry-type"]];
const ROUND_LINE_LAYOUT = { "line-cap": "round", "line-join": "round" };
const WATER_COLOUR = "#bcd9e8", LAND_COLOUR = "#f1f0ec";

function createFillLayer(id, colour) {
  const filter = ["all", matchProperty("layer", id), matchGeometryType("Polygon")];
  return { id, type: "fill", filter, paint: { "fill-color": colour } };
}

function createLineLayer(id, filter, colour, width, minzoom = 0) {
  const paint = { "line-color": colour, "line-width": width };
  return { id, type: "line", filter, minzoom, layout: ROUND_LINE_LAYOUT, paint };
}

// Each name is an icon with the id "<layer id>:<name>", which `renderMapImage` draws on demand.
function createNameLabelLayer(id, filter, minzoom, layout) {
  return {
    id, type: "symbol", filter: ["all", filter, ["has", "name"]], minzoom,
    layout: { "icon-image": ["concat", id, ":", ["get", "name"]], "icon-padding": 14, ...layout },
  };
}

// `travelMode` is "walk" or "ride".
function createRouteLayer(id, travelMode, paint) {
  const filter = matchProperty("by", travelMode);
  return { id, type: "line", source: "routes", filter, layout: ROUND_LINE_LAYOUT, paint };
}

function createBaseLayers() {
  const riverFilter = ["all", matchProperty("layer", "water"), matchGeometryType("LineString")];
  const minorRoadFilter = matchProperty("level", "minor");
  const mainRoadFilter = matchProperty("level", "main");
  const streetNameLayout = { "symbol-placement": "line", "symbol-spacing": 400, "icon-keep-upright": true };
  return [
    createFillLayer("sea", WATER_COLOUR),
    createFillLayer("land", LAND_COLOUR),
    createFillLayer("parks", "#d5e6c8"),
    createFillLayer("water", WATER_COLOUR),
    createLineLayer("rivers", riverFilter, WATER_COLOUR, interpolateByZoom(11, 1, 18, 6)),
    createLineLayer("borders", matchProperty("layer", "borders"), "#c9c4ba", 0.8),
    createLineLayer("paths", matchProperty("level", "path"), "#d6d2c8", interpolateByZoom(13, 0.5, 18, 2), 12),
    createLineLayer("minor-edges", minorRoadFilter, "#d2cec4", interpolateByZoom(11, 0.4, 14, 2.4, 18, 12), 10),
    createLineLayer("main-edges", mainRoadFilter, "#c8c2b4", interpolateByZoom(9, 0.6, 14, 4.6, 18, 18)),
    createLineLayer("minor", minorRoadFilter, "white", interpolateByZoom(13, 0.5, 18, 10), 13),
    createLineLayer("main", mainRoadFilter, "white", interpolateByZoom(11, 0.4, 14, 3, 18, 16), 11),
    createNameLabelLayer("street", matchProperty("layer", "streets"), 15.5, streetNameLayout),
    { ...createNameLabelLayer("district", matchProperty("layer", "districts"), 11), maxzoom: 16 },
  ].map((layer) => ({ ...layer, source: "base" }));
}

function createSources() {
  const createSource = (features) => ({ type: "geojson", data: createFeatureCollection(features) });
  const { cells } = pageData.density;
  const maxUserCount = cells.at(-1)?.[2] ?? 1;
  const densityFeatures = cells.map(([lon, lat, userCount]) =>
    createFeature("Point", [lon, lat], { share: Math.sqrt(userCount / maxUserCount) }),
  );
  const outlineFeatures = locatedPlaces
    .filter((place) => place.outline)
    .map((place) => ({ type: "Feature", geometry: place.outline, properties: {} }));
  const placeFeatures = locatedPlaces.map((place) => {
    const properties = { id: place.id, radius: getPlaceRadius(place), colour: place.is_new ? AMBER : TEAL };
    return createFeature("Point", getPosition(place), properties);
  });
  return {
    base: createSource(pageData.base_map),
    density: createSource(densityFeatures),
    outlines: createSource(outlineFeatures),
    places: createSource(placeFeatures),
    flows: createSource([]),
    routes: createSource([]),
  };
}

function createDensityLayer() {
  const cellPixelsAtZoomZero = (512 * pageData.density.degrees) / 360;
  const radius = 2.4 * cellPixelsAtZoomZero;
  const colourStops = [0, "rgba(251,200,100,0)", 0.15, "rgba(251,190,90,0.35)", 1, "rgba(232,89,12,0.6)"];
  const paint = {
    "heatmap-radius": ["interpolate", ["exponential", 2], ["zoom"], 0, radius, 20, radius * 2 ** 20],
    "heatmap-weight": ["get", "share"],
    "heatmap-intensity": 0.7,
    "heatmap-color": ["interpolate", ["linear"], ["heatmap-density"], ...colourStops],
  };
  return { id: "density", type: "heatmap", source: "density", paint };
}

function createMapStyle() {
  const layers = [
    { id: "ground", type: "background", paint: { "background-color": LAND_COLOUR } },
    ...createBaseLayers(),
    createDensityLayer(),
    {
      id: "outlines", type: "fill", source: "outlines", minzoom: 13,
      paint: { "fill-color": "rgba(15,118,110,0.07)", "fill-outline-color": "rgba(15,118,110,0.5)" },
    },
    {
      id: "flows", type: "line", source: "flows", layout: ROUND_LINE_LAYOUT,
      paint: { "line-color": BLUE, "line-opacity": 0.6, "line-width": ["get", "width"] },
    },
    {
      id: "arrows", type: "symbol", source: "flows", filter: matchGeometryType("Point"),
      layout: {
        "icon-image": "arrow:",
        "icon-rotate": ["get", "bearing"],
        "icon-size": ["+", 0.6, ["/", ["get", "width"], 9]],
        "icon-allow-overlap": true,
      },
    },
    {
      id: "places", type: "circle", source: "places",
      // Small circles are drawn above large ones, except with over 1,000 places, where they would hide them.
      layout: { "circle-sort-key": ["*", locatedPlaces.length > 1000 ? 1 : -1, ["get", "radius"]] },
      paint: {
        "circle-radius": ["get", "radius"],
        "circle-color": ["get", "colour"],
        "circle-stroke-color": "white",
        "circle-stroke-width": ["min", 1.2, ["/", ["get", "radius"], 5]],
      },
    },
    {
      id: "chosen", type: "circle", source: "places", filter: false,
      paint: {
        "circle-radius": ["+", ["get", "radius"], 2],
        "circle-opacity": 0,
        "circle-stroke-color": "#1c2b33",
        "circle-stroke-width": 2,
      },
    },
    createRouteLayer("walk-edges", "walk", { "line-color": "white", "line-width": 7 }),
    createRouteLayer("walks", "walk", { "line-color": ["get", "colour"], "line-width": 4 }),
    createRouteLayer("rides", "ride", {
      "line-color": ["get", "colour"],
      "line-width": 2.5,
      "line-dasharray": [1, 2.5],
    }),
  ];
  return { version: 8, sources: createSources(), layers };
}

// Returns the image for `id`, which is "arrow:", "street:<name>" or "district:<name>".
// Names are drawn on a canvas with system fonts, so no writing system needs a glyph file.
function renderMapImage(id) {
  const [, kind, name] = id.match(/^(\w+):(.*)$/s);
  const context = createElement("canvas").getContext("2d", { willReadFrequently: true });
  const text = kind === "district" ? name.toUpperCase() : name;
  const font = `${kind === "district" ? 20 : 21}px system-ui, sans-serif`;
  context.font = font;
  const width = kind === "arrow" ? 28 : Math.min(600, context.measureText(text).width + 8);
  Object.assign(context.canvas, { width, height: 28 });
  // Resizing the canvas resets the context, including its font.
  Object.assign(context, {
    font,
    fillStyle: kind === "arrow" ? BLUE : "#7d868b",
    strokeStyle: "white",
    lineWidth: 4,
    lineJoin: "round",
    textBaseline: "middle",
  });
  if (kind === "arrow") context.fill(new Path2D("M14 1L25 26L14 20L3 26Z"));
  context.strokeText(text, 4, 15);
  context.fillText(text, 4, 15);
  return context.getImageData(0, 0, context.canvas.width, context.canvas.height);
}
