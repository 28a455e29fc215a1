"""A program that stands in for HNC's manager: it is ready, admits everything and writes nothing.

python hnc_stand_in.py CERTIFICATE_DIR HEALTH_PORT WEBHOOK_PORT
"""

import json
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer({})

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(review | {"request": None, "response": {"uid": review["request"]["uid"], "allowed": True}})

    def _answer(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text := json.dumps(body).encode())))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def handle_error(self, *_):
        """A caller has hung up."""


if __name__ == "__main__":
    folder, *ports = sys.argv[1:]
    health, webhook = (Server(("127.0.0.1", int(port)), Handler) for port in ports)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{folder}/tls.crt", f"{folder}/tls.key")
    webhook.socket = context.wrap_socket(webhook.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=webhook.serve_forever, daemon=True).start()
    health.serve_forever()
