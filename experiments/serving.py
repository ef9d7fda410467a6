"""Load `mhan serve` with concurrent clients on loopback, and check every answer against `mhan predict`.

    python -m experiments.serving MODEL FILE --out runs/results

Each client sends one document a request over its own connection, and the next as soon as it has the answer.
The clients share the machine with the server. Halfway through, the model is replaced and must be reloaded.
`--peer CHECKOUT` first puts the same load on another version of mhan, without a reload.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from experiments.results import remember
from mhan.data.document import ReadOptions
from mhan.io.reader import read_files
from mhan.storage.folder import MANIFEST
from mhan.storage.locating import locate
from mhan.system.files import replacing

CLIENTS = 16
# Sums in float32 depend a little on what else is in the batch.
TOLERANCE = 1e-4
_MHAN = [sys.executable, "-m", "mhan"]
Answer = tuple[int, float, bytes | None]


@contextmanager
def running_server(model: Path, *flags: str, checkout: Path | None = None) -> Iterator[int]:
    """Yields the port. `python -m` takes the package from the working folder, which is the `checkout`."""
    environment = {name: value for name, value in os.environ.items() if name != "MHAN_TOKEN"}
    command = [*_MHAN, "serve", str(model), "--port", "0", *flags]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=environment, cwd=checkout
    ) as server:
        assert server.stderr is not None
        try:
            for line in server.stderr:
                if found := re.search(r"Serving on http://127\.0\.0\.1:(\d+)", line):
                    threading.Thread(target=sys.stderr.writelines, args=[server.stderr], daemon=True).start()
                    yield int(found[1])
                    return
                sys.stderr.write(line)
            raise SystemExit("the server did not start")
        finally:
            server.terminate()
            server.wait()


def client(port: int, bodies: list[bytes], first: int, seconds: float) -> list[Answer]:
    """For each request the document's number, the seconds taken, and the answer, or None after an error."""
    answers: list[Answer] = []
    deadline = time.perf_counter() + seconds
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        for number in islice(cycle(range(len(bodies))), first, None):
            start = time.perf_counter()
            try:
                connection.request(
                    "POST", "/v1/predict", bodies[number], {"Content-Type": "application/json"}
                )
                response = connection.getresponse()
                body, status = response.read(), response.status
            except (OSError, HTTPException):
                connection.close()
                body, status = b"", 0
            answers.append((number, time.perf_counter() - start, body if status == 200 else None))
            if time.perf_counter() >= deadline:
                break
    return answers


def difference(served: dict[str, Any], predicted: dict[str, Any]) -> float:
    """The largest gap between their scores, or 1 if anything else differs."""
    if served | {"scores": None} != predicted | {"scores": None}:
        return 1.0
    ours, theirs = served["scores"], predicted["scores"]
    # Labels that tie for the last place shown may change places.
    last = min(theirs.values(), default=0)
    return max((abs(score - theirs.get(label, last)) for label, score in ours.items()), default=0.0)


def replace_model(folder: Path) -> None:
    """With one that the server takes for new, and that gives the same scores."""
    with replacing(folder / MANIFEST) as partial:
        partial.write_bytes((folder / MANIFEST).read_bytes() + b"\n")


def reloads(port: int) -> int:
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", "/metrics")
        found = re.search(rb'mhan_reloads_total{outcome="loaded"} (\d+)', connection.getresponse().read())
    return int(found[1]) if found else 0


def load(port: int, bodies: list[bytes], seconds: float) -> tuple[list[Answer], float]:
    """The answers, and the seconds that they took."""
    client(port, bodies, 0, seconds=0)  # one request, which waits until the server is up
    start = time.perf_counter()
    firsts = [number * len(bodies) // CLIENTS for number in range(CLIENTS)]
    with ThreadPoolExecutor(CLIENTS) as pool:
        runs = list(pool.map(lambda first: client(port, bodies, first, seconds), firsts))
    return [answer for run in runs for answer in run], time.perf_counter() - start


def measure(model: str, file: str, seconds: float, peer: Path | None = None) -> dict[str, Any]:
    documents = [
        {"id": document.id, "lang": document.lang, "title": document.title, "text": document.text}
        for document in read_files([file], ReadOptions())
    ]
    bodies = [json.dumps({"documents": [document]}, ensure_ascii=False).encode() for document in documents]
    lines = subprocess.run([*_MHAN, "predict", model, file], check=True, stdout=subprocess.PIPE).stdout
    expected = [json.loads(line) for line in lines.splitlines()]
    result: dict[str, Any] = {"load_average_before": os.getloadavg()[0]}
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(locate(model), Path(scratch, "model"))
        if peer:
            with running_server(copy, checkout=peer) as port:
                answers, elapsed = load(port, bodies, seconds)
            result["peer_requests_per_second"] = sum(body is not None for *_, body in answers) / elapsed
        with running_server(copy, "--reload") as port:
            (halfway := threading.Timer(seconds / 2, replace_model, [copy])).start()
            answers, elapsed = load(port, bodies, seconds)
            halfway.join()
            result["reloads"] = reloads(port)
    if peer:
        result["times_the_peer"] = len(answers) / elapsed / result["peer_requests_per_second"]
    distinct = {(number, body) for number, _, body in answers if body is not None}
    gaps = [difference(json.loads(body)["predictions"][0], expected[number]) for number, body in distinct]
    median, p99 = np.percentile([1000 * taken for _, taken, _ in answers], [50, 99]).tolist()
    return result | {
        "clients": CLIENTS,
        "seconds": elapsed,
        "cores": os.cpu_count(),
        "documents": len(documents),
        "mean_characters": float(np.mean([len(document["text"] or "") for document in documents])),
        "requests": len(answers),
        "errors": sum(body is None for *_, body in answers),
        "largest_score_difference": max(gaps, default=1.0),
        "requests_per_second": len(answers) / elapsed,
        "median_ms": median,
        "p99_ms": p99,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--out", type=Path, default=Path("runs/results"))
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--peer", type=Path, metavar="CHECKOUT")
    args = parser.parse_args()
    key = f"serving/{Path(args.model).name}-{Path(args.file).name}-{args.seconds:g}s" + "-peer" * bool(
        args.peer
    )
    result = remember(args.out, key, lambda: measure(args.model, args.file, args.seconds, args.peer))
    print(json.dumps(result, indent=1))
    if result["errors"] or result["largest_score_difference"] > TOLERANCE:
        raise SystemExit("the server gave an error, or other scores than `mhan predict`")


if __name__ == "__main__":
    main()
