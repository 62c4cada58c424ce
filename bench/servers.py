"""Starts servers and measures them, for many-servers and large-lists."""

import contextlib
import re
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

FRAME = """daemon off; pid nginx.pid; error_log error.log; user nobody nogroup;
events { worker_connections 4096; }
http { access_log off; keepalive_requests 10000000;
server_names_hash_max_size 65536; server_names_hash_bucket_size 128;
client_body_temp_path t1; proxy_temp_path t2; fastcgi_temp_path t3; uwsgi_temp_path t4; scgi_temp_path t5;
%s
}"""
PROXY_CORE, LOAD_CORE = "0", "1"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def command(binary: str, prefix: Path, core: str) -> list[str]:
    return ["taskset", "-c", core, binary, "-p", f"{prefix}/", "-c", "nginx.conf", "-e", "error.log"]


def write(prefix: Path, http: str) -> Path:
    prefix.mkdir()
    (prefix / "nginx.conf").write_text(FRAME % http)
    return prefix


@contextlib.contextmanager
def serving(argv: list[str], port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Run a server, from its first answer on."""
    process = subprocess.Popen(argv)
    try:
        while process.poll() is None:
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/").close()
                break
            except OSError:
                time.sleep(0.005)
        else:
            sys.exit(f"{argv} has exited")
        yield process
    finally:
        process.terminate()
        process.wait()


def family(pid: int) -> list[int]:
    """Return a process and its descendants."""
    threads = Path(f"/proc/{pid}/task").iterdir()
    children = [int(child) for thread in threads for child in (thread / "children").read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of a process and its children."""
    threads = (thread for member in family(pid) for thread in Path(f"/proc/{member}/task").iterdir())
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def cost(pid: int, port: int, header: str, path: str = "/", seconds: int = 2) -> float:
    """Return the microseconds of CPU that a request takes."""
    before = cpu_seconds(pid)
    wrk = ["wrk", "-t1", "-c50", f"-d{seconds}s", "-H", header, f"http://127.0.0.1:{port}{path}"]
    report = subprocess.check_output(["taskset", "-c", LOAD_CORE, *wrk], text=True)
    requests = re.search(r"(\d+) requests in", report)
    if not requests or "Non-2xx" in report:
        sys.exit(report)
    return (cpu_seconds(pid) - before) * 1e6 / int(requests[1])
