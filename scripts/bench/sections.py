"""One function for each thing that is measured."""

from __future__ import annotations

import json
import shutil
import socket
import sqlite3
import subprocess
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from lab import Json, Lab, row, show

SHAPES = ("chain", "fan-out with a join")


def compare(lab: Lab, repo: Path, name: str, count: int, rounds: int | None = None) -> None:
    for kind in SHAPES:

        def ours(kind: str = kind) -> float:
            return lab.ours(repo, kind, count).seconds / count

        def theirs(kind: str = kind) -> float:
            return lab.plain_git(repo, kind, count).seconds / count

        ours()
        our_time, their_time = lab.medians(ours, theirs, rounds=rounds)
        row(f"a task, warm pool, {name}, {kind}", our_time, their_time, "plain git")


def overhead(lab: Lab) -> None:
    for files in lab.sizes:
        compare(lab, lab.repo(files), f"{files:,} files", 20 if files < 50_000 else 10, 3 if files >= 50_000 else None)


def first(lab: Lab) -> None:
    for files in (files for files in lab.sizes if files >= 5_000):
        repo = lab.repo(files)

        def cold(repo: Path = repo) -> float:
            lab.espalier(repo, "clean")
            return lab.ours(repo, "chain", 10).seconds

        def plain(repo: Path = repo) -> float:
            return lab.plain_git(repo, "chain", 10).seconds

        ours, theirs = lab.medians(cold, plain, rounds=3)
        row(f"the first run of 10 tasks, {files:,} files", ours, theirs, "plain git")


def published_crate(lab: Lab, name: str, version: str) -> Path:
    """A repository that holds a crate's published source."""
    host = lab.root / f"host-{name}"
    lab.time(lab.root, "cargo", "new", "--vcs", "none", host)
    lab.time(host, "cargo", "add", f"{name}@={version}")
    found = json.loads(
        subprocess.check_output(["cargo", "metadata", "--format-version", "1"], cwd=host, stderr=subprocess.DEVNULL)
    )
    repo = lab.root / name
    shutil.copytree(Path(next(it["manifest_path"] for it in found["packages"] if it["name"] == name)).parent, repo)
    (repo / ".gitignore").write_text("/target\n")
    lab.time(repo, "sh", "-c", "git init -q && git add -Af && git commit -qm Import")
    return repo


def real(lab: Lab) -> None:
    repo = published_crate(lab, "openssl-src", "300.4.1")
    files = len(subprocess.check_output(["git", "ls-files"], cwd=repo).splitlines())
    compare(lab, repo, f"OpenSSL's source ({files:,} files)", 20)


def rust(lab: Lab) -> None:
    repo = published_crate(lab, "globset", "0.4.15")
    lab.time(repo, "sh", "-c", "cargo fetch && git add -Af && git commit -q --allow-empty -m Lock")
    # Each task also edits the library, so that the smoke has something to build.
    edit, test = "echo '// edit' >> src/lib.rs", "cargo test --offline --quiet --lib"

    def ours() -> float:
        plan = json.loads(lab.plan("chain", 10, smoke=test, scope=False).read_text())
        for task in plan["tasks"].values():
            task["run"] += f" && {edit}"
        return lab.espalier(repo, "run", lab.file(plan)).seconds

    cold = ours()
    warm, theirs = lab.medians(ours, lambda: lab.plain_git(repo, "chain", 10, f"{edit} && {test}").seconds, rounds=1)
    row("10 tasks on globset with `cargo test`", warm, theirs, "fresh worktrees", f" ({show(cold)} from cold)")


def cache(lab: Lab) -> None:
    plain, heavy = lab.repo(5_000), lab.repo(5_000)
    for repo in (plain, heavy):
        (repo / ".git/info/exclude").write_text("target\n")
    fill = "mkdir target && cd target && for n in $(seq 100); do mkdir $n && (cd $n && seq 1000 | xargs touch); done"
    lab.ours(heavy, "chain", 2, setup=f"test -d target || {{ {fill}; }}")
    lab.ours(plain, "chain", 2)
    ours, theirs = lab.medians(
        lambda: lab.ours(heavy, "chain", 20).seconds / 20, lambda: lab.ours(plain, "chain", 20).seconds / 20
    )
    row("a task, with 100,000 cached files", ours, theirs, "with none")


def scale(lab: Lab) -> None:
    for kind in ("chain", "wide", "layered", "mesh"):
        small, large = (lab.ours(lab.repo(200), kind, count) for count in (1_000, 10_000))
        row(f"10,000 tasks, {kind}", large.seconds, small.seconds, "for 1,000", f", {large.megabytes:.0f} MB")


def agents(lab: Lab) -> None:
    talk = "for n in $(seq 20); do seq 20000; sleep 0.5; done; touch $ESPALIER_TASK"
    tasks = {f"t{at}": {"prompt": "Talk.", "oracle": f"test -f t{at}"} for at in range(200)}
    plan = lab.file(
        {"agents": {"talker": {"vendor": "none", "command": talk}}, "defaults": {"agent": "talker"}, "tasks": tasks}
    )
    cost = lab.espalier(lab.repo(200), "run", plan, "--jobs", 200)
    row("200 agents at once, each streaming 2 MB over 10 s", cost.seconds, note=f", {cost.megabytes:.0f} MB")


def alone(lab: Lab, what: str, repo: Path, *argv: object, exits: int = 0) -> None:
    row(what, lab.medians(lambda: lab.espalier(repo, *argv, exits=exits).seconds)[0])


def reports(lab: Lab) -> None:
    repo, plan = lab.repo(200), lab.plan("layered", 1_000)
    lab.espalier(repo, "run", plan)
    alone(lab, "`run` on 1,000 verified tasks", repo, "run", plan)
    alone(lab, "`status` on 1,000 verified tasks", repo, "status")
    alone(lab, "`check` on 10,000 tasks", repo, "check", lab.plan("layered", 10_000))

    repo, plan = lab.repo(200), lab.plan("wide", 50)
    lab.espalier(repo, "run", plan)
    with sqlite3.connect(repo / ".git/espalier/ledger.sqlite") as ledger:
        for table in ("attempts", "events"):
            columns = ", ".join(it[1] for it in ledger.execute(f"PRAGMA table_info({table})") if not it[5])
            rows = ledger.execute(f"SELECT {columns} FROM {table}").fetchall()
            ledger.executemany(f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(rows[0]))})", rows * 1999)
    ledger.close()
    alone(lab, "`status`, with 100,000 attempts in the ledger", repo, "status")
    alone(lab, "`show`, the same", repo, "show", next(iter(json.loads(plan.read_text())["tasks"])))
    row("the console's first page, the same", lab.medians(lambda: first_page(lab, repo))[0])


def first_page(lab: Lab, repo: Path) -> float:
    began = time.perf_counter()
    with lab.start(repo, lab.binary, "console", stdout=subprocess.PIPE) as console:
        try:
            assert console.stdout is not None
            address, token = console.stdout.readline().decode().strip().split("?token=")
            browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            browser.addheaders = [("Authorization", f"Bearer {token}")]
            browser.open(address).read()
            plan = json.load(browser.open(f"{address}api/pulse"))["plans"][0]["key"]
            browser.open(f"{address}api/board?plan={plan}").read()
            seconds = time.perf_counter() - began
        finally:
            console.terminate()
    return seconds


def land(lab: Lab) -> None:
    repo, plan = lab.repo(5_000), lab.plan("wide", 100)
    lab.espalier(repo, "run", plan)
    lab.time(repo, "git", "tag", "start")
    merge = "for branch in $(git branch --list 'node/*'); do git merge -q --no-edit $branch; done"

    def timed(*argv: object) -> float:
        lab.time(repo, "git", "reset", "-q", "--hard", "start")
        return lab.time(repo, *argv).seconds

    timed(lab.binary, "land")
    ours, theirs = lab.medians(lambda: timed(lab.binary, "land"), lambda: timed("sh", "-ec", merge), rounds=3)
    row("`land` of 100 tasks, 5,000 files", ours, theirs, "`git merge` of each")


def proof(lab: Lab) -> None:
    repo = lab.repo(max(lab.sizes))
    alone(lab, "the end-of-turn hook, with no open proof", repo, "proof", "hook")
    lab.espalier(repo, "proof", "start", "--oracle", "false", "--misfire", "None.")
    alone(
        lab,
        f"`proof run -- true`, {max(lab.sizes):,} files",
        repo,
        "proof",
        "run",
        "--conditions",
        "none",
        "--",
        "true",
    )


def others(lab: Lab) -> None:
    def times(size: int) -> dict[str, float]:
        repo, plan = lab.repo(10 * size), lab.plan("layered", size)
        for _ in range(size // 10):
            lab.espalier(repo, "run", lab.plan("wide", 1), "--land")
        lab.espalier(repo, "run", plan)
        task = list(json.loads(plan.read_text())["tasks"])[-1]
        readers = ["status", "events", "stats", "log TASK", "show TASK --diff", "verify node/TASK", "clean --dry-run"]
        found = {}
        for command in [*readers, "install --agent claude --dry-run", "check PLAN --graph"]:
            words = command.replace("TASK", task).replace("PLAN", str(plan)).split()
            found[command] = lab.medians(partial(lab.seconds, repo, *words))[0]
        for command in ("land", "init", "clean"):
            found[command] = lab.medians(partial(lab.seconds, repo, command), rounds=1)[0]
        return found

    small, large = times(100), times(1_000)
    for command, seconds in large.items():
        row(f"`{command}`", seconds, small[command], "at a tenth of the size")


def watch(lab: Lab) -> None:
    repo, workflow = lab.repo(200), lab.root / "WORKFLOW.md"
    items = [{"id": at, "version": 1, "title": f"Item {at}", "hold": "Not yet."} for at in range(100_000)]
    (lab.root / "items.json").write_text(json.dumps({"items": items}))

    def cpu_for(poll: str, seconds: int) -> tuple[float, int]:
        front: Json = {
            "source": {"command": "echo >> polls; cat items.json"},
            "poll": poll,
            "run": "true",
            "oracle": "false",
        }
        workflow.write_text(f"---\n{json.dumps(front)}\n---\n")
        with lab.start(repo, lab.binary, "watch", workflow) as watcher:

            def reading() -> tuple[float, int]:
                time.sleep(seconds)
                threads = Path(f"/proc/{watcher.pid}/task").glob("*/schedstat")
                return sum(int(it.read_text().split()[0]) for it in threads) / 1e9, len(
                    (lab.root / "polls").read_text()
                )

            before, after = reading(), reading()
            watcher.kill()
        return after[0] - before[0], after[1] - before[1]

    cpu, polls = cpu_for("1s", 10)
    row("one poll of 100,000 unchanged items, CPU", cpu / polls)
    row("10 s between polls, CPU", cpu_for("1h", 10)[0])
    alone(lab, "`watch --once` on those items", repo, "watch", workflow, "--once", exits=1)


def cluster(lab: Lab) -> None:
    repo, via = lab.repo(5_000), lab.root / "via.git"
    lab.time(lab.root, "git", "clone", "-q", "--bare", repo, via)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--cluster", f"127.0.0.1:{port}", "--via", via]
    with ExitStack() as running:

        def keep(*argv: object) -> None:
            running.callback(running.enter_context(lab.start(lab.root, *argv)).terminate)

        def waiting(count: int) -> float:
            plan = json.loads(lab.plan("wide", count).read_text())
            for task in plan["tasks"].values():
                task["run"] += " && sleep 10"
            return lab.espalier(repo, "run", lab.file(plan), *flags).seconds / count

        keep("temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port)
        while lab.start(lab.root, "temporal", "workflow", "list", "--address", flags[1]).wait():
            time.sleep(0.2)
        keep(lab.binary, "worker", *flags)
        lab.espalier(repo, "run", lab.plan("chain", 2), *flags)
        lab.ours(repo, "chain", 2)
        away = lab.with_descendants(repo, "run", lab.plan("chain", 20), *flags)
        here = lab.ours(repo, "chain", 20)
        row(
            "a task on a cluster, 5,000 files",
            away.seconds / 20,
            here.seconds / 20,
            "locally",
            f", {show(away.cpu / 20)} of CPU for the conductor and its git",
        )
        one = waiting(3)
        for _ in range(7):
            keep(lab.binary, "worker", *flags)
        waiting(8)
        row("a task that waits 10 s, 8 workers", waiting(24), one, "with 1")


ALL: dict[str, Callable[[Lab], None]] = {
    section.__name__: section
    for section in (overhead, real, first, rust, cache, agents, reports, land, proof, others, watch, cluster, scale)
}
