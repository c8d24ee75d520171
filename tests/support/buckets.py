"""Real servers that stand in for S3 and GCS on this machine, behind a proxy that makes them behave like the network.

The proxy delays each request, notes it, and can throttle or refuse it, or run a test's code just before it.
"""

import base64
import http.client
import json
import logging
import os
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, quote, unquote, urlsplit

SECRET_KEY = "made-up-secret-Zq81x"
DELAY_SECONDS = 0.05
_PAGE_KEYS = 1000
_NOWHERE = "127.0.0.1:9"


def keep_clouds_out_of_reach():
    """Leaves the drivers no real credentials, endpoint or metadata server, in this process and in its children."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "FSSPEC_", "GCSFS_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="made-up-id",
        AWS_SECRET_ACCESS_KEY=SECRET_KEY,
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ENDPOINT_URL=f"http://{_NOWHERE}",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        STORAGE_EMULATOR_HOST=f"http://{_NOWHERE}",
        NO_GCE_CHECK="true",
        GCE_METADATA_HOST=_NOWHERE,
        GCE_METADATA_IP=_NOWHERE,
        FSSPEC_CONFIG_DIR=os.devnull,
        FSSPEC_GS_TOKEN="anon",
        NO_PROXY="127.0.0.1",
    )


class Request(NamedTuple):
    method: str
    #: The object's key, or nothing for a listing.
    key: str
    #: Whether it asks for an object's content, and how many bytes were sent back.
    is_download: bool
    sent_bytes: int = 0


class _Proxy(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        cloud = self.server.cloud
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        bucket, request = cloud.bucket, cloud.describe(self.command, urlsplit(self.path))
        with bucket.counting():
            time.sleep(DELAY_SECONDS)
            status = bucket.before(request)
            if status:
                headers, content = cloud.refusal(status)
            else:
                status, headers, content = cloud.send(self.command, self.path, body, dict(self.headers))
        bucket.requests.append(request._replace(sent_bytes=len(content)))
        self.send_response(status)
        if self.command != "HEAD":
            headers["content-length"] = len(content)
        for name, value in headers.items():
            if name not in ("connection", "transfer-encoding", "server", "date"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_PATCH = _serve

    def log_message(self, *arguments):
        pass


class _ProxyServer(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, address):
        """A driver may hang up on a request that it no longer needs."""


class _Cloud:
    """A server and its proxy. While it runs, the environment points the drivers at the proxy."""

    def __enter__(self):
        self._port = self._start()
        self._turn = threading.Lock()
        self._proxy = _ProxyServer(("127.0.0.1", 0), _Proxy)
        self._proxy.cloud = self
        threading.Thread(target=self._proxy.serve_forever, daemon=True).start()
        self.endpoint = os.environ[self.variable] = f"http://127.0.0.1:{self._proxy.server_port}"
        return self

    def __exit__(self, *error):
        os.environ[self.variable] = f"http://{_NOWHERE}"
        self._proxy.shutdown()
        self._server.stop()

    def send(self, method, path, body=b"", headers=None):
        """Asks the server itself, at once. Neither is made for two requests at a time."""
        with self._turn:
            connection = http.client.HTTPConnection("127.0.0.1", self._port)
            headers = {name: value for name, value in (headers or {}).items() if name.lower() != "expect"}
            connection.request(method, path, body, headers)
            answer = connection.getresponse()
            content = answer.read()
            connection.close()
        return answer.status, {name.lower(): value for name, value in answer.getheaders()}, content

    def new_bucket(self):
        self.bucket = Bucket(self, f"logs-{uuid.uuid4().hex[:12]}")
        self.create(self.bucket.name)
        return self.bucket


class S3(_Cloud):
    protocol, variable = "s3", "AWS_ENDPOINT_URL"

    def _start(self):
        from moto.s3.models import s3_backends
        from moto.server import ThreadedMotoServer

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._backend = s3_backends["123456789012"]["aws"]
        self._server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        self._server.start()
        return self._server.get_host_and_port()[1]

    def describe(self, method, url):
        key = unquote(url.path).lstrip("/").partition("/")[2]
        return Request(method, key, is_download=method == "GET" and bool(key))

    def refusal(self, status):
        code = {403: "InvalidAccessKeyId", 503: "SlowDown"}.get(status, "InvalidRequest")
        return {}, f"<Error><Code>{code}</Code><Message>{code}, says the proxy</Message></Error>".encode()

    def create(self, bucket):
        self._backend.create_bucket(bucket, "us-east-1")

    def put(self, bucket, key, data):
        with self._turn:
            self._backend.put_object(bucket, key, data)

    def delete(self, bucket, key):
        with self._turn:
            self._backend.delete_object(bucket, key)

    def contents(self, bucket):
        with self._turn:
            return {key: found.value for key, found in self._backend.get_bucket(bucket).keys.items()}


class GCS(_Cloud):
    protocol, variable = "gs", "STORAGE_EMULATOR_HOST"

    def _start(self):
        from gcp_storage_emulator.server import create_server

        logging.getLogger("gcp_storage_emulator").setLevel(logging.CRITICAL)
        self._server = create_server("127.0.0.1", 0, in_memory=True)
        self._server._storage._write_config_to_file = lambda: None  # It would save every name at each upload.
        self._server.start()
        return self._server._api._httpd.server_port

    def describe(self, method, url):
        key = unquote(url.path.partition("/o/")[2]) or parse_qs(url.query).get("name", [""])[0]
        return Request(method, key, is_download=method == "GET" and "alt=media" in url.query)

    def refusal(self, status):
        error = {"error": {"code": status, "message": f"{http.HTTPStatus(status).phrase}, says the proxy"}}
        return {"content-type": "application/json"}, json.dumps(error).encode()

    def send(self, method, path, body=b"", headers=None):
        """The emulator lists all keys at once, so the pages that GCS gives are cut here."""
        status, headers, content = super().send(method, path, body, headers)
        url = urlsplit(path)
        if "location" in headers:
            headers["location"] = headers["location"].replace(f"http://127.0.0.1:{self._port}", self.endpoint)
        if method == "GET" and status == 200 and url.path.rstrip("/").endswith("/o"):
            listing, query = json.loads(content), parse_qs(url.query)
            first = int(base64.b64decode(query["pageToken"][0])) if "pageToken" in query else 0
            end = first + min(int(query.get("maxResults", [_PAGE_KEYS])[0]), _PAGE_KEYS)
            if end < len(listing["items"]):
                listing["nextPageToken"] = base64.b64encode(b"%06d" % end).decode()
            content = json.dumps(listing | {"items": listing["items"][first:end]}).encode()
        return status, headers, content

    def create(self, bucket):
        body = json.dumps({"name": bucket})
        assert self.send("POST", "/storage/v1/b?project=none", body, {"content-type": "application/json"})[0] == 200

    def put(self, bucket, key, data):
        path = f"/upload/storage/v1/b/{bucket}/o?uploadType=media&name={quote(key, safe='')}"
        assert self.send("POST", path, data, {"content-type": "application/octet-stream"})[0] == 200

    def delete(self, bucket, key):
        self.send("DELETE", f"/storage/v1/b/{bucket}/o/{quote(key, safe='')}")

    def contents(self, bucket):
        listing = json.loads(_Cloud.send(self, "GET", f"/storage/v1/b/{bucket}/o")[2])
        download = f"/download/storage/v1/b/{bucket}/o/{{}}?alt=media"
        keys = [item["name"] for item in listing["items"]]
        return {key: self.send("GET", download.format(quote(key, safe="")))[2] for key in keys}


class Bucket:
    """What a test holds. Its own changes go straight to the server, and are neither delayed nor noted."""

    def __init__(self, cloud, name):
        self.cloud, self.name = cloud, name
        self.url = f"{cloud.protocol}://{name}"
        self.requests = []
        #: Called before each request. If it returns an HTTP status, that is the answer.
        self.before = lambda request: None
        self.most_at_once = 0
        self._under_way = set()

    def put(self, key, data):
        self.cloud.put(self.name, key, data)

    def delete(self, key):
        self.cloud.delete(self.name, key)

    def contents(self):
        """Each object's bytes, by its key."""
        return self.cloud.contents(self.name)

    def copy(self, folder, prefix):
        """Uploads a folder, oldest file first, and returns its URL."""
        for path in sorted(Path(folder).rglob("*"), key=lambda path: path.stat().st_mtime_ns):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return f"{self.url}/{prefix}"

    def downloaded_bytes(self, part_of_key=""):
        return sum(each.sent_bytes for each in self.requests if each.is_download and part_of_key in each.key)

    @contextmanager
    def counting(self):
        """Counts a request among those that are under way."""
        self._under_way.add(threading.get_ident())
        self.most_at_once = max(self.most_at_once, len(self._under_way))
        try:
            yield
        finally:
            self._under_way.discard(threading.get_ident())
