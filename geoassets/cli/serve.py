"""The command `serve`."""

import os
import socket
from contextlib import suppress
from typing import Annotated

import typer

from geoassets.cli.terminal import DataDirectoryOption, print_message
from geoassets.common.errors import UserError
from geoassets.storage.data_directory import DataDirectory


def serve(
    data: DataDirectoryOption = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 selects a free port.")] = 8000,
    host: Annotated[
        str, typer.Option(help="The address to listen on. A non-loopback address requires GEOASSETS_TOKEN.")
    ] = "127.0.0.1",
) -> None:
    """Serve places, recommendations and plans over HTTP, with a planning page."""
    import uvicorn

    from geoassets.server.access import TOKEN_ENVIRONMENT_VARIABLE, check_token
    from geoassets.server.app import create_app

    token = os.environ.get(TOKEN_ENVIRONMENT_VARIABLE) or None
    check_token(host, token)
    data_directory = DataDirectory.from_path(data)
    is_ipv6 = ":" in host
    data_directory.select_cities(None)  # Raises `UserError` if there is no city.
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port or --host."
        ) from None
    url_host = f"[{host}]" if is_ipv6 else host
    base_url = f"http://{url_host}:{listener.getsockname()[1]}"
    print_message(f"The page is at {base_url}/ and the API is described at {base_url}/docs. Stop with Ctrl+C.")
    # An access log would record users' ids and places. A request fails if it races with the closing of an idle
    # connection, so the keep-alive timeout is longer than that of proxies and most clients.
    config = uvicorn.Config(
        create_app(data_directory, token), log_level="warning", access_log=False, ws="none", timeout_keep_alive=120
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
