"""An S3 server on loopback that fails now and then: `python -m tests.s3` prints its port."""

import logging
import random
import threading

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

SECRET = "a-secret-for-the-tests"


def main():
    moto = DomainDispatcherApplication(create_backend_app)
    lock = threading.Lock()
    chance = random.Random(0)
    failed = []

    def flaky(request, respond):
        if request["PATH_INFO"] == "/failures":
            respond("200 OK", [])
            return [str(len(failed)).encode()]
        with lock:  # moto's conditional writes are not atomic by themselves.
            luck = chance.random()
            if luck > 0.01:
                return list(moto(request, respond))
            failed.append(luck)
            if luck < 0.005 and request["REQUEST_METHOD"] == "PUT":  # Done, but never answered.
                list(moto(request, lambda *_: None))
            else:
                request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        respond("503 Slow Down", [("Content-Type", "application/xml")])
        return [b"<Error><Code>SlowDown</Code><Message>Try again</Message></Error>"]

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, flaky, threaded=True)
    print(server.port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
