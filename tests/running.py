"""Commands and servers that run beside a test. All of them listen on loopback alone."""

import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx

from mhan.cli.options import open_predictor

PATIENCE_SECONDS = 120


def start(*args, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A job in a shell's background ignores Ctrl-C, and would pass that on.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen([sys.executable, "-m", "mhan", *map(str, args)], **pipes | options)
    finally:
        signal.signal(signal.SIGINT, before)


def free_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def listening(app):
    """Yields a client of `app`, which runs in a thread."""
    from mhan.server.listening import create_server, listen

    server = create_server(app)
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with httpx.Client(base_url=url, timeout=PATIENCE_SECONDS, trust_env=False) as client:
                client.server = server
                yield client
        finally:
            server.should_exit = True
            thread.join()


def serving(model_folder, token=None, **options):
    from mhan.server.app import create_app

    return listening(create_app(open_predictor(str(model_folder)), token, **options))
