"""some_cases.py LAB BINARY SUBJECT CASE...   Run only the named cases of one of the lab's subjects."""

import importlib
import sys
import tempfile
from pathlib import Path


def main(lab: Path, binary: Path, subject: str, names: list[str]) -> int:
    sys.path += [str(lab), str(lab / "cases")]
    casekit = importlib.import_module("casekit")
    cases = importlib.import_module(subject)
    failures = 0
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            wrong = getattr(cases, name)(casekit.Machine(binary, Path(folder)))
        print(f"{subject}.{name}: {wrong or 'right'}")
        failures += wrong is not None
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]).resolve(), sys.argv[3], sys.argv[4:]))
