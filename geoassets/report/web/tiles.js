// Adds the "Online map" toggle. No tile is requested until the user or `pageData.tiles.is_on` enables it.
// `setExtraCredits` shows the tile provider's attribution on the map.
function setUpTiles(map, setExtraCredits) {
  const { url, credit, max_zoom: maxzoom, is_on: isInitiallyEnabled, needs_referrer: needsReferrer } = pageData.tiles;
  if (needsReferrer && !location.protocol.startsWith("http")) return;
  let hasReceivedTile = false;

  function setTilesEnabled(isEnabled) {
    checkbox.checked = isEnabled;
    setExtraCredits(isEnabled ? [credit] : []);
    if (map.getSource("tiles")) map.removeLayer("tiles").removeSource("tiles");
    if (!isEnabled) return;
    hasReceivedTile = false;
    setMapStatusText("");
    map.addSource("tiles", { type: "raster", tiles: [url], tileSize: 256, maxzoom });
    const paint = { "raster-saturation": -0.5, "raster-brightness-min": 0.15 };
    map.addLayer({ id: "tiles", type: "raster", source: "tiles", paint }, "density");
  }

  if (!pageData.base_map.length) {
    setMapStatusText("This city has no map of its own. Tick Online map to see its streets.");
  }
  const checkbox = addLayerToggle("Online map", false, setTilesEnabled);
  map.on("sourcedata", (event) => {
    if (event.sourceId === "tiles" && event.tile) hasReceivedTile = true;
  });
  // Disable a provider that has returned no tile, so that each map move does not retry it.
  // Where only some tiles are missing, the embedded base map stays visible below them.
  map.on("idle", () => {
    if (!checkbox.checked || hasReceivedTile || !map.isSourceLoaded("tiles")) return;
    setTilesEnabled(false);
    setMapStatusText("The online map could not be loaded, so only this page's own is drawn.");
  });
  map.on("error", (event) => {
    if (event.sourceId === "tiles") map.triggerRepaint();
  });
  if (isInitiallyEnabled && navigator.onLine) setTilesEnabled(true);
}
