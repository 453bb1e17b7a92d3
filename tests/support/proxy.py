"""A proxy in front of a test's own server, at which faults are injected."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


@contextmanager
def proxy(upstream, intercept):
    """Yield its URL. `intercept(is_write, path, forward)` returns the response, or None for 503."""
    client = httpx.Client(base_url=upstream, timeout=30)

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {"Content-Type": self.headers.get("Content-Type", "text/plain")}
            headers |= {k: v for k, v in self.headers.items() if k.lower().startswith("x-mlflow")}
            is_write = self.command != "GET" and "search" not in self.path
            answer = intercept(
                is_write,
                self.path,
                lambda: client.request(self.command, self.path, content=body, headers=headers),
            ) or httpx.Response(503)
            with suppress(ConnectionError):
                self.send_response(answer.status_code)
                self.send_header("Content-Length", str(len(answer.content)))
                self.end_headers()
                self.wfile.write(answer.content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay  # noqa: N815

        def log_message(self, *arguments):
            pass

    with client, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def counting(upstream):
    """Yield a proxy's URL, and the list to which it adds the path of each request."""
    paths = []

    def note(is_write, path, forward):
        paths.append(path)
        return forward()

    with proxy(upstream, note) as url:
        yield url, paths
