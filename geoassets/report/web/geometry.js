// Positions, circle radii and bounds on the map. A position is [lon, lat], and `place.people` is a user count.
const locatedPlaces = pageData.places.filter(hasPosition);

let referenceLon = locatedPlaces[0]?.lon;

// Shifts `lon` to within 180° of `referenceLon`, so that the antimeridian does not split a city.
function unwrapLongitude([lon, lat]) {
  return [lon - 360 * Math.round((lon - (referenceLon ?? lon)) / 360), lat];
}

// Moves `referenceLon` to the world copy in the viewport. MapLibre wraps its centre when a pan crosses the antimeridian.
function selectVisibleWorldCopy(map) {
  referenceLon += 360 * Math.round((map.getCenter().lng - referenceLon) / 360);
}

const getPosition = (place) => unwrapLongitude([place.lon, place.lat]);
const createFeatureCollection = (features) => ({ type: "FeatureCollection", features });
const computeBounds = (points) => points.reduce((bounds, point) => bounds.extend(point), new maplibregl.LngLatBounds());

function createFeature(type, coordinates, properties = {}) {
  return { type: "Feature", geometry: { type, coordinates }, properties };
}

const MIN_RADIUS_PIXELS = locatedPlaces.length > 1000 ? 2 : 3;
const MAX_RADIUS_PIXELS = (innerWidth < 600 ? 0.75 : 1) * (locatedPlaces.length > 100 ? 12 : 16);

// Returns the radius in pixels of a circle whose area is proportional to `userCount`.
function computeCircleRadius(userCount) {
  return Math.max(MIN_RADIUS_PIXELS, MAX_RADIUS_PIXELS * Math.sqrt(userCount / visitedPlaces[0].people));
}

const getPlaceRadius = (place) => (place.is_new ? 6 : computeCircleRadius(place.people));

// Returns the quantile at `probability` of `getValue` over `places`, weighted by their user counts.
function computeWeightedQuantile(places, getValue, probability) {
  const totalWeight = places.reduce((sum, place) => sum + (place.people ?? 0), 0);
  let cumulativeWeight = 0;
  for (const place of places.toSorted((a, b) => getValue(a) - getValue(b))) {
    cumulativeWeight += place.people ?? 0;
    if (cumulativeWeight >= probability * totalWeight) return getValue(place);
  }
}

// Returns the central places that account for most users, so that remote outliers do not widen the initial view.
// `is_stray` marks a geographic outlier.
function findCorePlaces() {
  const places = locatedPlaces.filter((place) => !place.is_stray);
  if (!places.length) return locatedPlaces;
  const medianLon = computeWeightedQuantile(places, (place) => getPosition(place)[0], 0.5);
  const medianLat = computeWeightedQuantile(places, (place) => place.lat, 0.5);
  const lonScale = Math.cos((medianLat * Math.PI) / 180);
  const getDistance = (place) => Math.hypot((getPosition(place)[0] - medianLon) * lonScale, place.lat - medianLat);
  const coreRadius = computeWeightedQuantile(places, getDistance, 0.66);
  if (!coreRadius) return places;
  return places.filter((place, rank) => getDistance(place) <= (rank < 5 ? 3 : 1.3) * coreRadius);
}

function getRoutePoints(routes) {
  return routes.flatMap((route) => route.ways.flatMap((leg) => leg.points.map(unwrapLongitude)));
}
