"""Scratch repositories, plans, and a stopwatch."""

from __future__ import annotations

import ctypes
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
PR_SET_CHILD_SUBREAPER = 36
HERE = Path(__file__).resolve().parent


@dataclass
class Cost:
    seconds: float
    cpu: float
    megabytes: float


def show(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{1 if seconds < 0.1 else 0}f} ms"


def row(what: str, ours: float, theirs: float | None = None, against: str = "", note: str = "") -> None:
    other = "" if theirs is None else f"{show(theirs)} {against}".strip()
    ratio = (
        "" if theirs is None else f"{max(theirs / ours, ours / theirs):.1f}x {'faster' if ours < theirs else 'slower'}"
    )
    print(f"| {what} | {show(ours)}{note} | {other} | {ratio} |", flush=True)


def shape(kind: str, count: int) -> list[list[int]]:
    """For each task, the tasks that it needs."""
    width = max(1, round(count**0.5))
    shapes: dict[str, Callable[[int], list[int]]] = {
        "chain": lambda at: [at - 1] if at else [],
        "wide": lambda at: [],
        "fan-out with a join": lambda at: list(range(at)) if at == count - 1 else [],
        "layered": lambda at: sorted({at - width, at - width - at % width}) if at >= width else [],
        "mesh": lambda at: [at - 10, at - 10 - at % 10 + (at + 1) % 10] if at >= 10 else [],
    }
    return [shapes[kind](at) for at in range(count)]


class Lab:
    def __init__(self, root: Path, binary: Path, rounds: int, sizes: list[int]) -> None:
        self.root, self.binary, self.rounds, self.sizes = root, binary, rounds, sizes
        self.numbers = itertools.count()
        self.env = {**os.environ, "ESPALIER_HOME": str(root / "home"), "GIT_CONFIG_GLOBAL": str(root / "gitconfig")}
        (root / "gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n")

    def start(self, cwd: Path, *argv: object, **more: Any) -> subprocess.Popen[Any]:
        quiet: Json = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen([str(word) for word in argv], cwd=cwd, env=self.env, **(quiet | more))

    def time(self, cwd: Path, *argv: object, exits: int = 0) -> Cost:
        with (self.root / "output").open("w+") as output:
            began = time.perf_counter()
            child = self.start(cwd, *argv, stdout=output, stderr=output)
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != exits:
            sys.exit(f"{argv} exited {child.returncode}:\n{(self.root / 'output').read_text()[-2000:]}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

    def espalier(self, repo: Path, *argv: object, exits: int = 0) -> Cost:
        return self.time(repo, self.binary, *argv, exits=exits)

    def with_descendants(self, repo: Path, *argv: object) -> Cost:
        """Also counts the CPU time of the keepers, which outlive Espalier, and of all that they ran."""
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
        cost = self.espalier(repo, *argv)
        time.sleep(1)
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0)
        while (orphan := os.wait4(-1, os.WNOHANG))[0]:
            cost.cpu += orphan[2].ru_utime + orphan[2].ru_stime
        return cost

    def seconds(self, repo: Path, *argv: object) -> float:
        return self.espalier(repo, *argv).seconds

    def medians(self, *trials: Callable[[], float], rounds: int | None = None) -> list[float]:
        """Takes turns between the trials, each on a disk that has caught up with the one before."""
        results: list[list[float]] = [[] for _ in trials]
        for _ in range(min(rounds or self.rounds, self.rounds)):
            for trial, times in zip(trials, results, strict=True):
                os.sync()
                times.append(trial())
        return [statistics.median(times) for times in results]

    def repo(self, files: int) -> Path:
        path = self.root / f"repo-{next(self.numbers)}"
        self.time(self.root, HERE / "make-repo", path, files)
        return path

    def file(self, contents: Json) -> Path:
        path = self.root / f"plan-{next(self.numbers)}.json"
        path.write_text(json.dumps(contents))
        return path

    def nodes(self, kind: str, count: int) -> list[tuple[str, list[str], str, str]]:
        """New tasks, each as its id, its needs, the command that makes its file, and the check for that."""
        batch = next(self.numbers)

        def node(at: int, needs: list[int]) -> tuple[str, list[str], str, str]:
            folder = f"made/{batch}/{at // 100}"
            work = f"mkdir -p {folder} && echo {at} > {folder}/{at}"
            return f"b{batch}-{at}", [f"b{batch}-{need}" for need in needs], work, f"test -f {folder}/{at}"

        return [node(at, needs) for at, needs in enumerate(shape(kind, count))]

    def plan(self, kind: str, count: int, **defaults: object) -> Path:
        tasks = {
            id: {"needs": needs, "run": work, "oracle": check} for id, needs, work, check in self.nodes(kind, count)
        }
        return self.file({"defaults": {"smoke": "test -d made", "scope": "made", **defaults}, "tasks": tasks})

    def ours(self, repo: Path, kind: str, count: int, **defaults: object) -> Cost:
        return self.espalier(repo, "run", self.plan(kind, count, **defaults), "--jobs", os.cpu_count())

    def plain_git(self, repo: Path, kind: str, count: int, smoke: str = "test -d made") -> Cost:
        nodes = [
            {"id": id, "needs": needs, "work": {"command": work}, "accept": {"smoke": f"{check} && {smoke}"}}
            for id, needs, work, check in self.nodes(kind, count)
        ]
        return self.time(
            repo, sys.executable, HERE / "plain-git-ladder", self.file({"nodes": nodes}), "--jobs", os.cpu_count()
        )
