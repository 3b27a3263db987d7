"""Converting client errors into 4xx responses with a one-line message."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from geoassets.common.errors import UserError, format_suggestions
from geoassets.server.arguments import PlanArguments, RecommendationArguments


def register_error_handlers(app: FastAPI) -> None:
    """Make `app` respond with status 400 to a `UserError`, and with 422 to a validation error."""

    @app.exception_handler(UserError)
    async def handle_user_error(_: Request, error: UserError) -> JSONResponse:
        return _build_error_response(str(error), 400)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
        return _build_error_response(_describe_validation_error(error.errors()[0]), 422)


def _describe_validation_error(error: dict[str, Any]) -> str:
    # `loc` is the part of the request ("body" or "query"), followed by the argument's name, if any.
    location, name = [*error["loc"], None][:2]
    if not isinstance(name, str):
        return "Send the arguments as a JSON object, with Content-Type: application/json."
    if error["type"] == "extra_forbidden":
        valid_names = (PlanArguments if location == "body" else RecommendationArguments).model_fields
        return f"Unknown argument {name!r}." + (
            format_suggestions(name, valid_names) or f" Choose from {', '.join(valid_names)}."
        )
    if error["type"] in ("string_type", "missing") and name in ("start", "end"):
        return f"Give {name} as a place's id or name, or as [latitude, longitude] in degrees."
    return f"{name}: {error['msg'].removeprefix('Value error, ')}."


def _build_error_response(detail: str, status_code: int) -> JSONResponse:
    return JSONResponse({"detail": detail}, status_code)
