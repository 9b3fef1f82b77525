"""Alignments of a thousand variants with a BPMN model, beside pm4py and r4pm."""

import json
import random
import sys
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import eventlog
from benchmarks.harness import HERE, Contender, agree, measure, peer, project, race, target, tracemill

SETTINGS = f"{eventlog.SETTINGS}    model: model.bpmn\n"
# A list is a sequence, and None does nothing. A loop has its body, and the way back to it.
PROCESS = [
    "Register",
    (
        "and",
        ["Check identity", ("xor", "Check sanctions", None)],
        ("loop", "Request papers", "Remind"),
        ("loop", "Assess", None),
        ("xor", ["Inspect", "Report"], None),
        "Check cover",
    ),
    ("loop", ["Offer", ("xor", "Call", "Write", None)], "Revise"),
    ("xor", ["Accept", ("and", "Sign", "Pay", "Notify")], "Decline", "Withdraw"),
    "Close",
]


def run(scale: float) -> None:
    count, folder = int(1000 * scale), project("conformance", SETTINGS)
    (folder / "model.bpmn").write_text(_bpmn())
    start = datetime(2024, 1, 1, tzinfo=UTC)
    events = [
        {"case_id": f"case-{n}", "activity": activity, "time": start + timedelta(hours=seq)}
        for n, variant in enumerate(_variants(count))
        for seq, activity in enumerate(variant)
    ]
    pq.write_table(pa.Table.from_pylist(events), folder / "log.parquet")
    measure(tracemill(folder, "run"))
    ours, *peers = race(
        {
            f"tracemill, {count:,} variants, all tables written": Contender(tracemill(folder, "run", "flow", "--full")),
            "pm4py, nothing written": Contender(peer("pm4py_alignments.py", folder)),
            "r4pm, on pm4py's net, nothing written": Contender(
                [sys.executable, HERE / "peers/r4pm_alignments.py", folder]
            ),
        }
    )
    rows = measure(tracemill(folder, "sql", "select case_id, deviation_count from flow.cases", "--format", "json"))
    costs = {row["case_id"]: row["deviation_count"] for row in json.loads(rows.output)}
    for result in peers:
        agree("the cost of each variant", costs, json.loads(result.output.splitlines()[-1]))
    print(f"  all three find the same {sum(costs.values()):,} deviations, in {len(events):,} events")
    target("speed against pm4py", peers[0].seconds / ours.seconds, at_least=10)


def _variants(count: int) -> list[tuple[str, ...]]:
    """Runs of the process, in which one step in ten is dropped, repeated or moved."""
    chance, found = random.Random(1), {}
    while len(found) < count:
        steps = []
        for step in _played(PROCESS, chance):
            fault = chance.choice(["drop", "repeat", "move"]) if chance.random() < 0.1 else None
            if fault in (None, "repeat"):
                steps.append(step)
            if fault in ("repeat", "move"):
                steps.insert(chance.randint(0, len(steps)), step)
        found[tuple(steps)] = None
    return list(found)


def _played(block: object, chance: random.Random) -> list[str]:
    match block:
        case list():
            return [step for part in block for step in _played(part, chance)]
        case ("xor", *options):
            return _played(chance.choice(options), chance)
        case ("loop", body, back):
            return _played([body, *[back, body] * chance.choice([0, 0, 1, 2])], chance)
        case ("and", *parts):
            branches = [_played(part, chance) for part in parts]
            turns = [branch for branch in branches for _ in branch]
            return [branch.pop(0) for branch in chance.sample(turns, len(turns))]
    return [block] if block else []


def _bpmn() -> str:
    nodes, flows = [], []

    def node(tag: str, *sources: int, name: str = "") -> int:
        flows.extend((source, len(nodes)) for source in sources)
        nodes.append((tag, name))
        return len(nodes) - 1

    def drawn(block: object, last: int) -> int:
        match block:
            case list():
                for part in block:
                    last = drawn(part, last)
            case ("loop", body, back):
                entry = node("exclusiveGateway", last)
                last = node("exclusiveGateway", drawn(body, entry))
                flows.append((drawn(back, last), entry))
            case (kind, *parts):
                split = node(tag := "exclusiveGateway" if kind == "xor" else "parallelGateway", last)
                last = node(tag, *(drawn(part, split) for part in parts))
            case str():
                last = node("task", last, name=block)
        return last

    node("endEvent", drawn(PROCESS, node("startEvent")))
    xml = []
    for n, (tag, name) in enumerate(nodes):
        incoming = "".join(f"<incoming>f{a}-{b}</incoming>" for a, b in flows if b == n)
        outgoing = "".join(f"<outgoing>f{a}-{b}</outgoing>" for a, b in flows if a == n)
        xml.append(f'<{tag} id="n{n}" name="{name}">{incoming}{outgoing}</{tag}>')
    xml += [f'<sequenceFlow id="f{a}-{b}" sourceRef="n{a}" targetRef="n{b}"/>' for a, b in flows]
    process = f'<process id="claim">{"".join(xml)}</process>'
    return f'<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL">{process}</definitions>'
