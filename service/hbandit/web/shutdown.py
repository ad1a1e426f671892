"""Gives a load balancer notice before the server stops listening."""

import asyncio
import signal

from hbandit.engine.runtime.readiness import Readiness


def delay_shutdown(readiness: Readiness, seconds: float) -> None:
    """On SIGTERM, fail /readyz at once and pass the signal to the server's own handler after `seconds`."""
    if not seconds or not callable(stop_server := signal.getsignal(signal.SIGTERM)):
        return
    loop = asyncio.get_running_loop()

    def give_notice(*_: object) -> None:
        readiness.stopping = True
        loop.call_soon_threadsafe(loop.call_later, seconds, stop_server, signal.SIGTERM, None)

    signal.signal(signal.SIGTERM, give_notice)
