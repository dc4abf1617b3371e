"""Runs in a pod of Forestay's image: Git over HTTPS. A PUT commits the files in its body."""

import gzip
import json
import os
import ssl
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path("/tmp/repository")


def git(*arguments, data=b"", version=""):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command, environment = ["git", *identity, *arguments], {"PATH": "/usr/bin", "GIT_PROTOCOL": version}
    return subprocess.run(
        command, input=data, cwd=ROOT, env=environment, stdout=subprocess.PIPE, check=True
    ).stdout


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.upload("advertisement", b"", "--advertise-refs")

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        self.upload("result", gzip.decompress(data) if self.headers["Content-Encoding"] else data)

    def upload(self, kind, data, *options):
        answer = git("upload-pack", "--stateless-rpc", *options, ".", data=data, version="version=2")
        self.send_response(200)
        self.send_header("Content-Type", f"application/x-git-upload-pack-{kind}")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def do_PUT(self):
        for name, text in json.loads(self.rfile.read(int(self.headers["Content-Length"]))).items():
            (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
            (ROOT / name).write_text(text)
        git("add", ".")
        git("commit", "--allow-empty", "--message=Change")
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


if __name__ == "__main__":
    ROOT.mkdir()
    git("init", "--initial-branch=main")
    identity = ROOT.with_name("identity.pem")
    identity.write_text(os.environ["IDENTITY"])
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(identity)
    server = ThreadingHTTPServer(("", 8443), Handler)
    # Each handshake is left to its own thread, so that a client which dies in one holds up nobody.
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever()
