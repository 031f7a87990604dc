"""Watch a training that starts its own Ray, on a host that looks like a user's.

It runs under `tests.processes.in_own_network`, so it can reach nothing. The host has a network
card with a default route, and none of the settings by which other tests keep Ray local. Web
requests go to a proxy here, which records them and forwards none.

    python -m tests.distributed.private_cluster FOLDER ARGUMENT...
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

from tests.processes import wait_until
from tests.tiny import history


def main(folder, arguments):
    assert list(psutil.net_if_addrs()) == ["lo"] and os.getpid() == 1, __doc__
    network = (
        "ip link set lo up && ip link add card type veth peer name cable && "
        "ip addr add 10.77.0.1/24 dev card && ip link set card up && ip link set cable up && "
        "ip route add default via 10.77.0.2"
    )
    subprocess.run(network, shell=True, check=True)
    requests = []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(502)

        do_POST = do_CONNECT = do_GET

    proxy = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "GLOO_"))}
    environment |= dict.fromkeys(
        ("http_proxy", "https_proxy"), f"http://127.0.0.1:{proxy.server_port}"
    )
    environment |= {
        "no_proxy": "127.0.0.1,localhost",
        "HOME": str(folder),
        "RAY_TMPDIR": os.environ["RAY_TMPDIR"],
        "RAY_ADDRESS": "local",
    }

    with (folder / "log").open("w") as log:
        command = [sys.executable, "-m", "fen_dist.train", *arguments]
        driver = psutil.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT)
    wait_until(lambda: driver.poll() is not None or len(history(folder / "run")) > 2)
    connections = psutil.net_connections("tcp")
    listening = [x.laddr.ip for x in connections if x.status == psutil.CONN_LISTEN]
    driver.terminate()
    seen = {"status": driver.wait(120), "listening": listening, "requests": requests}
    (folder / "seen.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
