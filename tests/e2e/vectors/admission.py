"""Sequences of commits, each with the log's answer. The daemon's tests replay them too.

A scenario is given the admin run and a granted writer's key, and yields (name, commit, result).
"""

from dataclasses import replace

from support import client

from vectors.common import ORIGIN, SALT, TIME_MS, digest, flipped, key


class FixedTime:
    def draft(self, *args, **fields):
        return super().draft(*args, **{"time": TIME_MS, "salt": SALT} | fields)


class Run(FixedTime, client.Run):
    pass


class Admin(FixedTime, client.Admin):
    pass


def fork(run, **changes):
    """A copy, so that a commit that will be refused does not move the run on."""
    return replace(run, **changes)


def keys_and_origin(admin, writer):
    run = Run(writer, admin.origin, "night")
    good = run.draft("task")
    yield "another origin", fork(run, origin="log.example/day").draft("task"), "denied"
    yield "a prefix of the origin", fork(run, origin=admin.origin[:-1]).draft("task"), "denied"
    yield "a changed signature", replace(good, entry=flipped(good.entry, -10)), "invalid"
    yield "a key that is not granted", fork(run, key=key("stranger")).draft("task"), "denied"
    impostor = replace(key("stranger"), name=writer.name)
    yield "another key with a granted name", fork(run, key=impostor).draft("task"), "denied"
    renamed = replace(writer, name="renamed")
    yield "a granted key with another name", fork(run, key=renamed).draft("task"), "denied"
    yield "the root key writes a run", fork(run, key=admin.key).draft("task"), "denied"
    yield "a run named latest", fork(run, name="latest").draft("task"), "malformed"
    for name in ("Latest", "latest.1", "Admin", "admin2"):
        yield f"a run named {name}", fork(run, name=name).draft("task"), "ok"
    yield "a grant in a writer's run", run.commit("grant", {"key": key("stranger").vkey}), "ok"
    yield "which grants nothing", Run(key("stranger"), admin.origin, "x").draft("task"), "denied"


def chains(admin, writer):
    run = Run(writer, admin.origin, "night")
    yield "a run begins at seq 1", run.draft("task", seq=1, parents=[admin.head]), "conflict"
    first = run.commit("task")
    yield "a first commit", first, "ok"
    yield "another first commit", fork(run, seq=0, head=None).draft("step"), "conflict"
    yield "a gap", run.draft("step", seq=2), "conflict"
    yield "no parent", run.draft("step", parents=[]), "conflict"
    yield "an unknown first parent", run.draft("step", parents=[digest(0)]), "conflict"
    yield "the head as second parent", run.draft("step", parents=[admin.head, run.head]), "conflict"
    rival = run.draft("plan")
    yield "the next commit", run.commit("step"), "ok"
    yield "a fork", rival, "conflict"
    yield "the fork's child", run.draft("step", parents=[rival.id]), "conflict"
    yield "a parent that skips a commit", run.draft("step", parents=[first.id]), "conflict"
    yield "a second writer", admin.grant(key("second").vkey), "ok"
    yield "who continues the first's run", fork(run, key=key("second")).draft("step"), "denied"
    yield "a time that goes backwards", run.commit("step", time=0), "ok"
    yield "a seal that is only reported", run.commit("reported", {"kind": "seal"}), "ok"
    yield "a seal", run.seal(), "ok"
    yield "a step after the seal", run.draft("step"), "conflict"
    yield "a second seal", run.draft("seal"), "conflict"
    yield "the sealed run begins again", fork(run, seq=0, head=None).draft("plan"), "conflict"
    brief = Run(writer, admin.origin, "brief")
    yield "a seal as first commit", brief.seal(), "ok"
    yield "a step after that", brief.draft("step"), "conflict"


def parents(admin, writer):
    main, sub = Run(writer, admin.origin, "main"), Run(writer, admin.origin, "sub")
    yield "a first commit with an unknown parent", main.draft("task", also=[digest(0)]), "malformed"
    first = main.commit("task")
    yield "a first commit", first, "ok"
    yield "a first commit with a parent in another run", sub.commit("task", also=[first.id]), "ok"
    yield "an unknown second parent", main.draft("step", also=[digest(0)]), "malformed"
    yield "an unknown third parent", main.draft("step", also=[sub.head, digest(0)]), "malformed"
    seal = sub.seal()
    early = main.commit("result", also=[seal.id, admin.head])
    yield "a parent that is not yet in the log", early, "malformed"
    yield "that parent", seal, "ok"
    yield "the same commit, now that it is", early, "ok"
    yield "an earlier commit of its own run", main.commit("retry", also=[first.id]), "ok"
    grant = fork(admin).grant(key("second").vkey, also=[digest(0)])
    yield "a grant with an unknown parent", grant, "malformed"
    yield "a grant with a known one", admin.grant(key("second").vkey, also=[first.id]), "ok"


def grants(admin, writer):
    second = key("second")
    renamed = replace(second, name="renamed")
    run = Run(second, admin.origin, "night")
    first = run.commit("task")
    yield "a commit before the grant", first, "denied"
    yield "a revocation before the grant", fork(admin).revoke(second.vkey), "denied"
    yield "a writer grants", fork(admin, key=writer).grant(second.vkey), "denied"
    yield "the grant", admin.grant(second.vkey), "ok"
    yield "the same commit after the grant", first, "ok"
    yield "a second grant", fork(admin).grant(second.vkey), "denied"
    yield "a second grant under another name", fork(admin).grant(renamed.vkey), "denied"
    yield (
        "another key under the same name",
        admin.grant(replace(key("x"), name="second").vkey),
        "ok",
    )
    yield "the root is granted", fork(admin).grant(replace(admin.key, name="w").vkey), "denied"
    yield "the root is revoked", fork(admin).revoke(admin.key.vkey), "denied"
    yield "a revocation under another name", admin.revoke(renamed.vkey), "ok"
    yield "the revoked key seals its run", run.draft("seal"), "denied"
    yield "the revoked key begins a run", Run(second, admin.origin, "new").draft("task"), "denied"
    yield "another writer seals its run", fork(run, key=writer).draft("seal"), "denied"
    yield "a second revocation", fork(admin).revoke(second.vkey), "denied"
    yield "a grant after the revocation", fork(admin).grant(second.vkey), "denied"
    yield "the revoked key becomes root", fork(admin).hand_over(second), "denied"
    yield "other writers go on", Run(writer, admin.origin, "other").draft("task"), "ok"


def roots(admin, writer):
    old, new = admin.key, key("heir")
    vkey = key("second").vkey
    renamed = replace(old, name="renamed")
    yield "the root under another name", fork(admin, key=renamed).grant(vkey), "denied"
    yield "a writer becomes root", fork(admin).hand_over(replace(writer, name="r")), "denied"
    yield "the new root appoints itself", fork(admin, key=new).hand_over(new), "denied"
    yield "the old root appoints it", admin.hand_over(new), "ok"
    yield "the old root grants", fork(admin, key=old).grant(vkey), "denied"
    yield "the old root is granted", fork(admin).grant(old.vkey), "denied"
    yield "the new root is granted", fork(admin).grant(new.vkey), "denied"
    yield "the new root grants", admin.grant(vkey), "ok"
    yield "earlier grants stand", Run(writer, admin.origin, "night").draft("task"), "ok"


def admin_commits(admin, writer):
    vkey = key("second").vkey
    erasure = {"blobs": [digest(0)], "reason": "asked"}
    for name, kind, body in [
        ("a second genesis", "genesis", {"root": admin.key.vkey}),
        ("a seal", "seal", {"status": "done"}),
        ("a task", "task", {}),
        ("a grant with no key", "grant", {}),
        ("a grant with another field", "grant", {"key": vkey, "note": ""}),
        ("a grant with the field of a root", "grant", {"root": vkey}),
        ("a grant of bytes", "grant", {"key": vkey.encode()}),
        ("a grant of a damaged vkey", "grant", {"key": "x" + vkey}),
        ("a grant of a witness's vkey", "grant", {"key": key("second").witness_vkey}),
        ("a revocation with another field", "revoke", {"key": writer.vkey, "reason": ""}),
        ("a root with the field of a grant", "root", {"key": vkey}),
        ("an erasure with no reason", "erase", {"blobs": [digest(0)]}),
        ("an erasure with null as reason", "erase", erasure | {"reason": None}),
        ("an erasure of nothing", "erase", erasure | {"blobs": []}),
        ("an erasure with no array", "erase", erasure | {"blobs": digest(0)}),
        ("an erasure with a short hash", "erase", erasure | {"blobs": [digest(0), bytes(31)]}),
        ("an erasure with a hash as text", "erase", erasure | {"blobs": ["a" * 32]}),
        ("an erasure with another field", "erase", erasure | {"run": "night"}),
    ]:
        yield name, admin.draft(kind, body), "malformed"
    yield "a grant with a blob", fork(admin).grant(vkey, blobs={"note": b"why"}), "malformed"
    yield "a grant for another origin", fork(admin, origin="x").grant(vkey), "denied"
    yield "a gap", fork(admin).grant(vkey, seq=admin.seq + 1), "conflict"
    yield "a wrong parent", fork(admin, head=digest(0)).grant(vkey), "conflict"
    yield "the run begins again", fork(admin, seq=0, head=None).genesis(time=1), "conflict"
    yield "an erasure", admin.commit("erase", erasure), "ok"
    yield "the same blob again", admin.erase([digest(1), digest(0)], ""), "ok"
    yield "none of the refused grants took effect", admin.grant(vkey), "ok"


SCENARIOS = [keys_and_origin, chains, parents, grants, roots, admin_commits]


def beginnings(admin, writer):
    renamed = replace(admin.key, name="renamed")
    yield "a writer's commit as entry 0", Run(writer, ORIGIN, "night").draft("task"), "denied"
    yield "a grant as entry 0", fork(admin).grant(writer.vkey), "malformed"
    yield "a genesis for another key", admin.draft("genesis", {"root": writer.vkey}), "denied"
    yield "a genesis for another name", admin.draft("genesis", {"root": renamed.vkey}), "denied"
    yield "a genesis with no root", admin.draft("genesis"), "malformed"
    yield "a genesis with a parent", fork(admin).genesis(also=[digest(0)]), "malformed"
    yield "a genesis at seq 1", fork(admin).genesis(seq=1), "conflict"
    yield "a genesis in another run", fork(admin, name="night").genesis(), "denied"
    yield "the genesis", admin.genesis(), "ok"


def cases():
    writer = key("agent.example")
    for scenario in [beginnings, *SCENARIOS]:
        admin = Admin(key("root.example"), ORIGIN)
        steps = []
        if scenario in SCENARIOS:
            steps += [("genesis", admin.genesis(), "ok"), ("grant", admin.grant(writer.vkey), "ok")]
        steps += scenario(admin, writer)
        yield {
            "name": scenario.__name__.replace("_", " "),
            "origin": ORIGIN,
            "steps": [{"name": n, "result": r, "entry": client.b64(c.entry)} for n, c, r in steps],
        }
