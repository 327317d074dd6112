"""Runs a web application on a port."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Final

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from agent.model.errors import PermanentError

_LONGEST_HEADER: Final = 64 << 10  # An ID token that names many groups exceeds the usual 8 KiB.

_log = structlog.get_logger()

# It logs a traceback for every malformed request. `_logging_bugs` logs those that matter.
logging.getLogger("aiohttp.server").setLevel(logging.CRITICAL)


@asynccontextmanager
async def serving(application: web.Application, host: str, port: int) -> AsyncIterator[int]:
    """Yields the port. An empty host is every address, and port 0 is any free one."""
    application.middlewares.insert(0, _logging_bugs)
    runner = web.AppRunner(
        application, access_log=None, shutdown_timeout=1, max_field_size=_LONGEST_HEADER
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise PermanentError(
                f"Cannot listen on {host}:{port} ({cause}). Choose another --listen."
            ) from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


@web.middleware
async def _logging_bugs(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Exception as error:
        if not isinstance(error, web.HTTPException):
            _log.error("internal error", path=request.path, exc_info=error)
        raise
