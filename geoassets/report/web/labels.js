// Greedy label placement: in order of priority, each label takes the lowest-cost position that overlaps no other label
// and no higher-priority place. Lengths are in pixels, and the `x` and `y` of a box are its centre.
const LABEL_HEIGHT = 18;
const LABEL_CLEARANCE = 6;
const LABEL_GAPS = [2, 16, 34, 56, 84];
const LABEL_DIRECTIONS = [[1, 0], [-1, 0], [0, -1], [0, 1], [0.7, -0.7], [-0.7, -0.7], [0.7, 0.7], [-0.7, 0.7]];
const PRIORITY_LABEL_COUNT = 10;
const textMeasurementContext = createElement("canvas").getContext("2d");
textMeasurementContext.font = "600 12px system-ui, sans-serif";

const createBox = (x, y, width, height = width) => ({ x, y, width, height });
const countOverlaps = (box, otherBoxes) => otherBoxes.filter((other) => areOverlapping(box, other)).length;
const truncateName = (name) => (name.length > 34 ? `${name.slice(0, 33).trim()}…` : name);

function areOverlapping(a, b) {
  return 2 * Math.abs(a.x - b.x) < a.width + b.width && 2 * Math.abs(a.y - b.y) < a.height + b.height;
}

// Returns a box centred on the screen position of `position`, which is [lon, lat].
function projectBox(map, position, width, height = width) {
  const { x, y } = map.project(position);
  return createBox(x, y, width, height);
}

// Returns the boxes of the map's controls and of the hotel marker.
function getControlBoxes(map) {
  const mapRect = map.getContainer().getBoundingClientRect();
  return [...map.getContainer().querySelectorAll(".maplibregl-ctrl, .hotel")].map((control) => {
    const { x, y, width, height } = control.getBoundingClientRect();
    return createBox(x + width / 2 - mapRect.x, y + height / 2 - mapRect.y, width, height);
  });
}

// Returns a label box for each of `gaps` and each direction around the circle `anchor`.
function createCandidateBoxes(anchor, radius, labelWidth, gaps) {
  return gaps.flatMap((gap) =>
    LABEL_DIRECTIONS.map(([directionX, directionY]) => {
      const x = anchor.x + directionX * (radius + gap) + (Math.sign(directionX) * labelWidth) / 2;
      const y = anchor.y + directionY * (radius + gap) + (Math.sign(directionY) * LABEL_HEIGHT) / 2;
      return { gap, directionX, directionY, ...createBox(x, y, labelWidth, LABEL_HEIGHT) };
    }),
  );
}

// Returns small boxes, 6 pixels apart, along the leader line from the circle `anchor` to a candidate box.
function sampleLeaderLine(anchor, radius, { gap, directionX, directionY }) {
  return Array.from({ length: gap / 6 }, (_, index) => {
    const distance = radius + 6 * index + 3;
    return createBox(anchor.x + directionX * distance, anchor.y + directionY * distance, 3);
  });
}

// Labels `targets` and `flows`, and returns the added markers.
// `targets` are `{ place, radius, time }` in descending order of priority; `time` is optional.
function addLabels(map, targets, flows, routes, selectedPlace) {
  const { clientWidth: width, clientHeight: height } = map.getContainer();
  const bounds = map.getBounds();
  const maxLabelCount = Math.round((width * height) / 16000);
  const visibleTargets = targets.filter(({ place }) => bounds.contains(getPosition(place))).slice(0, 3 * maxLabelCount);
  const placeBoxes = visibleTargets.map(({ place, radius }) => projectBox(map, getPosition(place), 2 * radius));
  const linePoints = [...flows.flatMap(({ curve }) => curve.points), ...getRoutePoints(routes)];
  const lineBoxes = linePoints.map((point) => projectBox(map, point, 4));
  const occupiedBoxes = getControlBoxes(map);
  const markers = [];

  function isInViewport(box) {
    const fitsHorizontally = 2 * Math.abs(box.x - width / 2) + box.width <= width;
    return fitsHorizontally && 2 * Math.abs(box.y - height / 2) + box.height <= height;
  }

  function addMarker(element, position, options) {
    markers.push(new maplibregl.Marker({ element, ...options }).setLngLat(position).addTo(map));
  }

  // Returns the allowed box of lowest `computeCost`. If there is none, only `selectedPlace` gets its first candidate.
  function chooseLabelBox({ place, radius }, rank, labelWidth) {
    const anchor = placeBoxes[rank];
    const otherPlaceBoxes = placeBoxes.filter((other) => other !== anchor);
    const hasPriority = rank < PRIORITY_LABEL_COUNT || routes.length > 0;
    const gaps = hasPriority ? LABEL_GAPS : LABEL_GAPS.slice(0, 2);
    const candidates = createCandidateBoxes(anchor, radius, labelWidth, gaps);

    function computeOverlapPenalty(box) {
      // A label within LABEL_CLEARANCE of another place could be mistaken for that place's label.
      const paddedBox = createBox(box.x, box.y, box.width + 2 * LABEL_CLEARANCE, box.height + 2 * LABEL_CLEARANCE);
      const placePenalty = otherPlaceBoxes.reduce(
        (sum, other) => sum + (areOverlapping(box, other) + areOverlapping(paddedBox, other)) * other.width ** 2,
        0,
      );
      const crossings = sampleLeaderLine(anchor, radius, box).filter((sample) => countOverlaps(sample, occupiedBoxes));
      return placePenalty + 200 * crossings.length;
    }

    function computeCost(box) {
      const diagonalPenalty = Math.abs(box.directionX * box.directionY);
      return 100 * computeOverlapPenalty(box) + box.gap / 4 + diagonalPenalty + countOverlaps(box, lineBoxes);
    }

    const canOverlap = (box) => hasPriority && !routes.length && !countOverlaps(box, placeBoxes.slice(0, rank));
    const [bestBox] = candidates
      .filter((box) => isInViewport(box) && !countOverlaps(box, occupiedBoxes))
      .filter((box) => !computeOverlapPenalty(box) || canOverlap(box))
      .toSorted((a, b) => computeCost(a) - computeCost(b));
    return bestBox ?? (place === selectedPlace ? candidates[0] : null);
  }

  function addLeaderLine({ place, radius }, { gap, directionX, directionY }) {
    const midpointDistance = radius + gap / 2;
    const offset = [directionX * midpointDistance, directionY * midpointDistance];
    const rotation = (Math.atan2(directionY, directionX) * 180) / Math.PI;
    const line = createElement("div", { className: "leader", style: `width:${gap + 2}px`, ariaHidden: true });
    addMarker(line, getPosition(place), { offset, rotation });
  }

  function addPlaceLabel(target, rank) {
    const { place, radius, time } = target;
    const anchor = placeBoxes[rank];
    const text = (time ? `${time} ` : "") + truncateName(place.name);
    const box = chooseLabelBox(target, rank, textMeasurementContext.measureText(text).width + 8);
    if (!box) return;
    occupiedBoxes.push(box, ...sampleLeaderLine(anchor, radius, box));
    if (box.gap > LABEL_GAPS[0]) addLeaderLine(target, box);
    const className = place === selectedPlace ? "label chosen" : "label";
    const label = createElement("button", { className, tabIndex: -1, ariaLabel: place.name }, text);
    label.onclick = (event) => {
      event.stopPropagation();
      handleMapClick(place, placesById.get(place.id));
    };
    addMarker(label, getPosition(place), { offset: [box.x - anchor.x, box.y - anchor.y] });
  }

  function addFlowLabel({ curve, userCount }) {
    const text = formatCount(userCount);
    const obstacles = [...occupiedBoxes, ...placeBoxes.slice(0, maxLabelCount)];
    if (areFlowsDirected) obstacles.push(projectBox(map, curve.getPoint(0.5), 10)); // The flow's arrow.
    for (const fraction of [0.5, 0.35, 0.65, 0.25, 0.75]) {
      const position = curve.getPoint(fraction);
      const box = projectBox(map, position, 10 + 7 * text.length, 15);
      if (isInViewport(box) && !countOverlaps(box, obstacles)) {
        occupiedBoxes.push(box);
        addMarker(createElement("div", { className: "flow-count", ariaHidden: true }, text), position);
        return;
      }
    }
  }

  visibleTargets.slice(0, PRIORITY_LABEL_COUNT).forEach(addPlaceLabel);
  flows.forEach(addFlowLabel);
  visibleTargets.forEach((target, rank) => {
    if (rank >= PRIORITY_LABEL_COUNT && markers.length < maxLabelCount + flows.length) addPlaceLabel(target, rank);
  });
  return markers;
}
