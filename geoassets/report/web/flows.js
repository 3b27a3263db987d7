// Flows on the map. A flow is the count of users who visited a pair of places, drawn as a curve between them.

// The curve bends to the right, so that opposite flows between two places do not overlap.
// Its `getPoint(fraction)` returns [lon, lat], from `origin` at 0 to `destination` at 1.
function createFlowCurve(origin, destination) {
  const [start, end] = [origin, destination].map((place) =>
    maplibregl.MercatorCoordinate.fromLngLat(getPosition(place)),
  );
  const deltaX = end.x - start.x;
  const deltaY = end.y - start.y;

  function getPoint(fraction) {
    const lateralOffset = 0.6 * fraction * (1 - fraction);
    const x = start.x + fraction * deltaX - lateralOffset * deltaY;
    const y = start.y + fraction * deltaY + lateralOffset * deltaX;
    return new maplibregl.MercatorCoordinate(x, y).toLngLat().toArray();
  }

  const points = Array.from({ length: 17 }, (_, index) => getPoint(index / 16));
  return { getPoint, points, bearing: (Math.atan2(deltaX, -deltaY) * 180) / Math.PI };
}

// Returns the inflows and outflows of `place`, each as [origin id, destination id, user count].
function getPlaceFlows(place) {
  const inflows = (place.from ?? []).map(([id, userCount]) => [id, place.id, userCount]);
  const outflows = (place.to ?? []).map(([id, userCount]) => [place.id, id, userCount]);
  return [...inflows, ...outflows];
}

// Returns whether both endpoints are in the viewport, with more than 24 pixels between their circles.
function isFlowVisible(map, origin, destination) {
  const [start, end] = [origin, destination].map(getPosition);
  if (!map.getBounds().contains(start) || !map.getBounds().contains(end)) return false;
  return map.project(start).dist(map.project(end)) > getPlaceRadius(origin) + getPlaceRadius(destination) + 24;
}

// Returns the flows of `selectedPlace` or, if it is null, the city's largest visible flows.
function selectFlows(map, selectedPlace) {
  return (selectedPlace ? getPlaceFlows(selectedPlace) : pageData.flows)
    .map(([originId, destinationId, userCount]) => ({
      endpoints: [placesById.get(originId), placesById.get(destinationId)],
      userCount,
    }))
    .filter(({ endpoints }) => endpoints.every(hasPosition) && (selectedPlace || isFlowVisible(map, ...endpoints)))
    .slice(0, areFlowsDirected ? 12 : 9)
    .map(({ endpoints, userCount }) => ({ curve: createFlowCurve(...endpoints), userCount }));
}

// Returns a line for each flow and, if flows are directed, a midpoint for its arrow.
function createFlowFeatures(flows) {
  const maxUserCount = Math.max(...flows.map((flow) => flow.userCount));
  const features = flows.flatMap(({ curve, userCount }) => {
    const properties = { width: 1 + (3.5 * userCount) / maxUserCount, bearing: curve.bearing };
    const line = createFeature("LineString", curve.points, properties);
    return areFlowsDirected ? [line, createFeature("Point", curve.getPoint(0.5), properties)] : [line];
  });
  return createFeatureCollection(features);
}
