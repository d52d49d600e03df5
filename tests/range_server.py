"""An HTTP server on loopback, which serves byte ranges of one file and notes their sizes."""

import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(path):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.answer()

        def do_GET(self):
            data = self.answer()
            server.sent.append(len(data))
            self.wfile.write(data)

        def answer(self):
            data, status = server.path.read_bytes() if self.path == "/f.tcz" else b"", 200
            if server.ranges and (wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")):
                data, status = data[int(wanted[1]) : int(wanted[2]) + 1], 206
            fault = server.faults[self.command].pop(0) if server.faults[self.command] else None
            data = data[: len(data) // 2] if fault == "short" else data
            self.send_response(503 if fault == "busy" else status if data else 404)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            return data[:5] if fault == "dropped" else data

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.sent, server.ranges, server.url = [], True, f"http://127.0.0.1:{server.server_port}/f.tcz"
        server.path, server.faults = path, {"GET": [], "HEAD": []}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
