from support import client
from support.client import b64

from vectors.common import digest, flipped

LEAVES = [digest(i) for i in range(300)]


def root(size):
    return client.tree_root(LEAVES[:size])


def damaged(proof):
    for i in range(len(proof)):
        yield f"hash {i} changed", [*proof[:i], flipped(proof[i]), *proof[i + 1 :]]
    yield "a hash after it", [*proof, digest("more")]
    if proof:
        yield "its last hash twice", [*proof, proof[-1]]
        yield "its last hash left out", proof[:-1]
    if len(proof) > 1:
        yield "its first hash left out", proof[1:]
        yield "reversed", proof[::-1]
        yield "empty", []


def uniform_root(size):
    """Of a tree whose leaves are all the same, which may be far too large to list."""
    peak, result = LEAVES[0], None
    for level in range(size.bit_length()):
        if size >> level & 1:
            result = client.node_hash(peak, result) if result else peak
        peak = client.node_hash(peak, peak)
    return result


def uniform_first_proof(size):
    levels = (size - 1).bit_length() - 1
    return [*(uniform_root(1 << n) for n in range(levels)), uniform_root(size - (1 << levels))]


def uniform_last_proof(size):
    return [uniform_root(1 << n) for n in range(64) if (size - 1) >> n & 1]


HUGE_SIZES = (2**32 + 3, 2**53 + 3, 2**64 - 1)


def inclusion(name, result, leaf, index, size, tree_root, proof):
    numbers = {"index": str(index), "size": str(size)}
    hashes = {"leaf": b64(leaf), "root": b64(tree_root), "proof": [b64(h) for h in proof]}
    return {"name": name, "result": result} | numbers | hashes


def inclusion_cases():
    def good(index, size):
        proof = client.inclusion_proof(LEAVES[:size], index)
        return dict(leaf=LEAVES[index], index=index, size=size, tree_root=root(size), proof=proof)

    pairs = [(index, size) for size in range(1, 9) for index in range(size)]
    for index, size in [*pairs, (255, 256), (256, 257), (131, 300)]:
        yield inclusion(f"{index} of {size}", "ok", **good(index, size))
    for index, size in [(0, 1), (2, 7), (6, 7), (8, 9)]:
        faults = {title: {"proof": proof} for title, proof in damaged(good(index, size)["proof"])}
        faults |= {
            "another leaf": {"leaf": LEAVES[size]},
            "another root": {"tree_root": root(size + 1)},
            "the next index": {"index": index + 1},
            "an index that is the same modulo 2^32": {"index": index + 2**32},
            "twice the size": {"size": size * 2},
            "size 0": {"size": 0},
        }
        for title, fault in faults.items():
            yield inclusion(f"{index} of {size}: {title}", "invalid", **good(index, size) | fault)
    inner = [client.tree_root(LEAVES[2:4])]
    yield inclusion("an inner node as the leaf", "invalid", root(2), 0, 4, root(4), inner)
    yield inclusion("the root as the leaf", "invalid", root(4), 0, 4, root(4), [])
    yield inclusion("the empty tree", "invalid", root(0), 0, 0, root(0), [])
    for size in HUGE_SIZES:
        tree, last = (size, uniform_root(size)), uniform_last_proof(size)
        yield inclusion(f"0 of {size}", "ok", LEAVES[0], 0, *tree, uniform_first_proof(size))
        yield inclusion(f"the last of {size}", "ok", LEAVES[0], size - 1, *tree, last)
        yield inclusion(f"one past the last of {size}", "invalid", LEAVES[0], size, *tree, last)


def consistency(name, result, old_size, old_root, new_size, new_root, proof):
    old = {"old_size": str(old_size), "old_root": b64(old_root)}
    new = {"new_size": str(new_size), "new_root": b64(new_root)}
    return {"name": name, "result": result} | old | new | {"proof": [b64(h) for h in proof]}


def consistency_cases():
    def good(old, new):
        trees = dict(old_size=old, old_root=root(old), new_size=new, new_root=root(new))
        return trees | {"proof": client.consistency_proof(LEAVES[:new], old)}

    pairs = [(old, new) for new in range(9) for old in range(new + 1)]
    for old, new in [*pairs, (255, 256), (256, 257), (131, 300)]:
        yield consistency(f"{old} to {new}", "ok", **good(old, new))
    for old, new in [(0, 0), (0, 5), (5, 5), (1, 2), (3, 7), (4, 7), (6, 11)]:
        proof = good(old, new)["proof"]
        faults = {title: {"proof": changed} for title, changed in damaged(proof)}
        faults["another old root"] = {"old_root": flipped(root(old))}
        faults["the old root before it"] = {"proof": [root(old), *proof]}
        if old or not new:
            faults["another new root"] = {"new_root": flipped(root(new))}
        if old:
            faults["twice the new size"] = {"new_size": new * 2}
            faults["an old size of 0"] = {"old_size": 0}
        if old < new:
            faults["backwards"] = good(old, new) | dict(
                old_size=new, old_root=root(new), new_size=old, new_root=root(old)
            )
        for title, fault in faults.items():
            yield consistency(f"{old} to {new}: {title}", "invalid", **good(old, new) | fault)
    fork = [*LEAVES[:2], digest("fork"), *LEAVES[3:7]]
    proof = client.consistency_proof(fork, 3)
    yield consistency("a fork", "invalid", 3, root(3), 7, client.tree_root(fork), proof)
    yield consistency("one root for two sizes", "invalid", 4, root(4), 5, root(4), [])
    for size in HUGE_SIZES:
        new = (size, uniform_root(size), uniform_first_proof(size))
        yield consistency(f"1 to {size}", "ok", 1, LEAVES[0], *new)
        yield consistency(f"1 to {size}: another old root", "invalid", 1, LEAVES[1], *new)
