"""A connection to a test's own server that drops after so many bytes."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from select import select


@contextmanager
def dropping(port, after):
    """Yield a port that relays to `port`, and cuts each connection once `after` bytes came back."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            left = after
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
                while left > 0:
                    ready = select([server, self.request], [], [])[0][0]
                    if not (data := ready.recv(65_536)):
                        return
                    if ready is server:
                        self.request.sendall(data[:left])
                        left -= len(data)
                    else:
                        server.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()
