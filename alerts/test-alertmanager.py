#!/usr/bin/env python3
"""test-alertmanager.py FOLDER   What a real Alertmanager delivers with alerts/alertmanager.yml.

FOLDER holds Debian's unpacked package, from `tests/tools/install alertmanager`.
The alerts are those that a case of alerts/tests.yml expects, so promtool vouches that the rules give these labels.
"""
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

ALERTS = Path(__file__).resolve().parent
MAINTENANCE = "AmdNodeInMaintenance"
DELIVERED = {
    "AmdGpuUncorrectableErrors on cordoned",
    "AmdGpuFailed on working",
    "AmdGpuMissing on remedied",
    "AmdGpuMissing on checked:9450",
}
HELD_BACK = {"AmdGpuMissing on cordoned", "AmdExporterDown on drained:9450"}

Labels = dict[str, str]
notifications: list[list[Labels]] = []
without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        notifications.append([alert["labels"] for alert in message["alerts"]])
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def name(alert: Labels) -> str:
    return f"{alert['alertname']} on {alert['instance']}"


def delivered() -> set[str]:
    return {name(alert) for notification in notifications for alert in notification}


def alerts_of_the_rules() -> list[Labels]:
    samples = (ALERTS / "tests.yml").read_text().split("&for-alertmanager\n")[1].split("\n\n")[0]
    return [dict(re.findall(r'(\w+)="(.*?)"', line)) for line in samples.splitlines()]


def fast_config(webhook_port: int) -> str:
    config = (ALERTS / "alertmanager.yml").read_text()
    config = re.sub(r"(group_wait|group_interval): \w+", r"\1: 1s", config)
    return re.sub(r"url: .*", f"url: http://127.0.0.1:{webhook_port}/", config)


def wait_until(what: str, is_done: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not is_done():
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out until {what}; delivered: {sorted(delivered())}")
        time.sleep(0.05)


def check(address: str) -> None:
    url = f"http://{address}/api/v2/alerts"

    def send(alerts: list[Labels], **times: str) -> None:
        body = json.dumps([{"labels": labels, **times} for labels in alerts]).encode()
        without_proxy.open(urllib.request.Request(url, body, {"Content-Type": "application/json"}), timeout=60).close()

    def inhibited() -> set[str]:
        with without_proxy.open(url, timeout=60) as answer:
            return {name(alert["labels"]) for alert in json.load(answer) if alert["status"]["inhibitedBy"]}

    alerts = alerts_of_the_rules()
    markers = [alert for alert in alerts if alert["alertname"] == MAINTENANCE]
    send(markers)
    # These go first, so that any notification of theirs is due before those that are waited for.
    send([alert for alert in alerts if name(alert) in HELD_BACK])
    wait_until("the nodes in maintenance are held back", lambda: inhibited() == HELD_BACK)
    send([alert for alert in alerts if name(alert) not in HELD_BACK])
    wait_until("the other alerts arrive", lambda: delivered() >= DELIVERED)
    time.sleep(1)
    assert delivered() == DELIVERED, f"also delivered: {delivered() - DELIVERED}"
    assert any(len(notification) == 2 for notification in notifications), "two GPUs of a node were not grouped"
    print("delivered:", ", ".join(sorted(DELIVERED)))
    print("held back:", ", ".join(sorted(HELD_BACK)))

    send(markers, endsAt=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 1)))
    wait_until("the end of maintenance lets the rest through", lambda: delivered() == DELIVERED | HELD_BACK)
    print("delivered after maintenance:", ", ".join(sorted(HELD_BACK)))


def main(package: Path) -> None:
    program = package / "usr/bin/prometheus-alertmanager"
    if not program.exists():
        sys.exit(f"{program} is missing; run tests/tools/install alertmanager")
    webhook = HTTPServer(("127.0.0.1", 0), Webhook)
    threading.Thread(target=webhook.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        config, log = Path(folder, "alertmanager.yml"), Path(folder, "log")
        config.write_text(fast_config(webhook.server_port))
        # Debian's build reads its templates from a fixed path, so it gets the package's /usr/share in a namespace.
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount --bind "$0" /usr/share && exec "$@"']
        command += [f"{package}/usr/share", str(program), f"--config.file={config}", f"--storage.path={folder}"]
        command += ["--web.listen-address=127.0.0.1:0", "--cluster.listen-address="]
        with log.open("w") as output:
            server = subprocess.Popen(command, stderr=output)

        def addresses() -> list[str]:
            assert server.poll() is None, "Alertmanager has ended"
            return re.findall(r"address=(127\.0\.0\.1:[1-9]\d*)\s", log.read_text())

        try:
            wait_until("Alertmanager listens", addresses)
            check(addresses()[0])
        except Exception:
            print(log.read_text(), file=sys.stderr)
            raise
        finally:
            server.kill()
            server.wait()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
