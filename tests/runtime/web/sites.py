import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MANUAL = Path(__file__).parents[3] / "docs/how-to/use-in-the-browser.md"


def hold(page, pattern):
    """The requests that match wait in the list that this returns."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def first_of(page, held):
    while not held:
        page.wait_for_timeout(10)
    return held.pop()


@contextmanager
def serving(folder):
    """Yields its address, and the list of the requests that reach it."""
    requests = []

    class RecordingHandler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append((self.command, self.path))

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(RecordingHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
