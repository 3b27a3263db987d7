"""Browser page helpers that collect errors and requests."""

# The page shows its reset button once it has initialised the map.
IS_MAP_RENDERED_JS = "cityMap.loaded() && !cityMap.isMoving() && !document.getElementById('reset').hidden"


def open_page(browser, url, **context_options):
    page = browser.new_context(
        reduced_motion="reduce", **{"viewport": {"width": 1100, "height": 800}} | context_options
    ).new_page()
    page.errors, page.requests = [], []
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("dialog", lambda dialog: page.errors.append(dialog.message))
    page.on("request", lambda request: request.url.startswith("http") and page.requests.append(request.url))
    page.goto(url)
    return wait_for_map(page)


def wait_for_map(page):
    page.wait_for_function(f"!cityMap || ({IS_MAP_RENDERED_JS})")
    return page


def search_place(page, text):
    """Search the page for `text`, and return the name of the selected place."""
    page.get_by_label("Find a place").fill(text)
    page.keyboard.press("Enter")
    return wait_for_map(page).locator("#card h2").inner_text()
