"""The HTTP routes, which delegate to the Python API."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException, Query, Response
from fastapi_offline import FastAPIOffline
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.gzip import GZipMiddleware

from geoassets.common.errors import capture_no_effect_warnings
from geoassets.common.parallelism import get_cpu_count
from geoassets.config.load import load_settings
from geoassets.config.maps import TileSettings
from geoassets.config.pictures import LicenceSettings
from geoassets.itineraries.plans.export import ITINERARY_FILE_FORMATS
from geoassets.server import jobs, response_models
from geoassets.server.access import AccessControlMiddleware
from geoassets.server.arguments import MAX_BODY_BYTES, PlanArguments, RecommendationArguments
from geoassets.server.cities import ServedCityCache, list_city_rows
from geoassets.server.error_handlers import register_error_handlers
from geoassets.server.workers import WorkerPool
from geoassets.storage.data_directory import DataDirectory

_JSON_MEDIA_TYPE = "application/json"
_MAX_PRELOADED_CITIES = 4
"""The number of cities loaded at startup. The others are loaded on their first request."""


def create_app(data_directory: DataDirectory, token: str | None = None) -> FastAPI:
    """Return the application that serves `data_directory`. If `token` is given, every request must send it."""
    cities = ServedCityCache(data_directory)
    planning_process_count = min(max(2, get_cpu_count() - 1), 4)
    planning_pool = WorkerPool(planning_process_count, max_queued=32)
    rendering_pool = WorkerPool(1, max_queued=100)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await asyncio.gather(
            *map(cities.get_current_city, cities.list_city_names()[:_MAX_PRELOADED_CITIES]), return_exceptions=True
        )
        yield
        for pool in (planning_pool, rendering_pool):
            pool.close()

    app = FastAPIOffline(
        title="geoassets",
        version=version("geoassets"),
        summary="Places, recommendations and plans. The arguments match the Python API and the command line.",
        redoc_url=None,
        lifespan=lifespan,
        responses={status: {"model": response_models.Problem} for status in (400, 404, 422, 503)},
    )
    register_error_handlers(app)
    app.add_middleware(GZipMiddleware, minimum_size=20_000, compresslevel=1)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(AccessControlMiddleware, token=token)

    async def get_cached_response(
        city: str,
        media_type: str,
        cache_key: object,
        job: Callable[..., response_models.ResponseBody],
        *job_arguments: object,
    ) -> Response:
        """Return the body that `job` renders, cached until `city` is published again or `cache_key` changes."""
        body_cache = (await cities.get_current_city(city)).response_cache
        if media_type not in body_cache or body_cache[media_type][0] != cache_key:
            body_cache[media_type] = cache_key, await rendering_pool.run_job(job, data_directory, city, *job_arguments)
        body = body_cache[media_type][1]
        return Response(body.content, headers=_build_headers(body.credit), media_type=media_type)

    @app.get("/", include_in_schema=False)
    async def page(city: str | None = None) -> Response:
        if not (city_names := cities.list_city_names()):
            raise HTTPException(404, "No city is published yet. Run `geoassets refresh`.")
        store = cities.get_store(city or city_names[0])
        settings = load_settings(store.input_directory)
        cache_key = city_names, settings[TileSettings], settings[LicenceSettings]
        return await get_cached_response(store.city, "text/html", cache_key, jobs.build_page_body, city_names)

    @app.get("/cities", response_model=list[response_models.CityRow])
    def list_cities() -> list[dict[str, Any]]:
        """List the published cities."""
        return list_city_rows(data_directory)

    @app.get("/cities/{city}/places", response_model=list[response_models.PlaceRow])
    async def places(city: str) -> Response:
        """List the public places, most visited first. The header `Geoassets-Credit` has any required attribution."""
        return await get_cached_response(city, _JSON_MEDIA_TYPE, None, jobs.build_places_body)

    @app.get("/cities/{city}/recommendations", response_model=list[response_models.RecommendationRow])
    async def recommendations(city: str, arguments: Annotated[RecommendationArguments, Query()]) -> Response:
        """Recommend places for a known, new or anonymous user.

        The header `Geoassets-Note` says if `at` or `sky` had no effect, and `Geoassets-Credit` has any attribution.
        """
        served_city = (await cities.get_current_city(city)).city

        # This runs on the event loop: it takes 1 to 2 ms, and a thread would double that.
        with capture_no_effect_warnings() as warning_messages:
            recommended_places = served_city.recommend(**arguments.get_given_options())
        headers = _build_headers(served_city.credit(recommended_places["poi_id"].to_list()), warning_messages)
        return Response(recommended_places.write_json(), headers=headers, media_type=_JSON_MEDIA_TYPE)

    @app.post("/cities/{city}/plans", response_model=list[response_models.Itinerary])
    async def plans(
        city: str, arguments: PlanArguments, format: Literal["json", "geojson", "gpx", "ics"] = "json"
    ) -> Response:
        """Plan the `k` best itineraries or, with `days`, one per day. A `format` other than json returns a file."""
        publication_hash = (await cities.get_current_city(city)).publication_hash
        body = await planning_pool.run_job(
            jobs.build_plans_body, data_directory, city, publication_hash, arguments.get_given_options(), format
        )
        if format == "json":
            return Response(body, media_type=_JSON_MEDIA_TYPE)
        download_headers = {"Content-Disposition": f'attachment; filename="plan.{format}"'}
        return Response(body, headers=download_headers, media_type=ITINERARY_FILE_FORMATS[format].media_type)

    return app


def _build_headers(credit: str | None, notes: Sequence[str] = ()) -> dict[str, str]:
    """Return the headers for the data attribution `credit` and the warnings `notes`, omitting empty ones."""
    headers = {"Geoassets-Note": " ".join(notes), "Geoassets-Credit": (credit or "").replace("©", "(c)")}
    return {name: text for name, text in headers.items() if text}
