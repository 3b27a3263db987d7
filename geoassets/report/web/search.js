// Returns `text` in lower case, without diacritics or punctuation.
function normalizeText(text) {
  const withoutDiacritics = text.normalize("NFKD").replace(/\p{M}/gu, "");
  return withoutDiacritics.toLowerCase().replaceAll("ß", "ss").replace(/[^\p{L}\p{N}\s]/gu, "");
}

function setUpSearch() {
  const input = getElement("search");
  const list = getElement("matches");
  let normalizedNames;
  let matches = [];
  let activeIndex = 0;

  function createOption(place, index) {
    return createElement(
      "li",
      { id: `match-${index}`, role: "option", ariaSelected: index === activeIndex, onclick: () => selectMatch(place) },
      place.name,
      createElement("small", {}, formatPopularity(place)),
    );
  }

  // Closes the list if `places` is null.
  function showMatches(places) {
    matches = places ?? [];
    if (matches.length) list.replaceChildren(...matches.map(createOption));
    else list.replaceChildren(createElement("li", {}, "No place that is shown has this name."));
    list.hidden = !places;
    input.ariaExpanded = Boolean(places);
    input.setAttribute("aria-activedescendant", matches.length ? `match-${activeIndex}` : "");
  }

  function searchPlaces() {
    normalizedNames ??= pageData.places.map((place) => normalizeText(place.name));
    const query = normalizeText(input.value).trim();
    const words = query.split(/\s+/);
    const isPartialMatch = (name) => name !== query && words.every((word) => name.includes(word));
    const exactMatches = pageData.places.filter((_, index) => normalizedNames[index] === query);
    const partialMatches = pageData.places.filter((_, index) => isPartialMatch(normalizedNames[index]));
    activeIndex = 0;
    showMatches([...exactMatches, ...partialMatches].slice(0, 8));
  }

  function selectMatch(place) {
    input.value = "";
    showMatches(null);
    selectPlace(place.id);
  }

  input.oninput = input.onclick = searchPlaces;
  input.onblur = () => showMatches(null);
  // Keep the focus in the input: its blur handler would close the list before the click event.
  list.onmousedown = (event) => event.preventDefault();
  input.onkeydown = (event) => {
    const indexDelta = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") showMatches(null);
    if (event.key === "Enter" && matches.length) selectMatch(matches[activeIndex]);
    if (!indexDelta) return;
    event.preventDefault();
    if (!matches.length) return searchPlaces();
    activeIndex = (activeIndex + indexDelta + matches.length) % matches.length;
    showMatches(matches);
  };
}

setUpSearch();
