"""Each refused commit has one fault, and a good signature unless that is the fault."""

from dataclasses import dataclass

import cbor2
from support import client
from support.client import b64

from vectors import keys, signatures
from vectors.common import MAX_INT, ORIGIN, TIME_MS, digest, flipped, key

WRITER = key("agent.example")
ABSENT = object()


@dataclass(frozen=True)
class Raw:
    """CBOR, in hex, that is written as it stands."""

    hex: str


class Pairs(list):
    """A map whose pairs are written as they stand."""


def encode(value):
    if isinstance(value, Raw):
        return bytes.fromhex(value.hex)
    if isinstance(value, dict):
        present = [pair for pair in value.items() if pair[1] is not ABSENT]
        return encode(Pairs(sorted(present, key=lambda pair: encode(pair[0]))))
    if isinstance(value, list):
        head = cbor2.dumps(len(value))
        is_map = isinstance(value, Pairs)
        items = [item for pair in value for item in pair] if is_map else value
        return (
            bytes([head[0] | (0xA0 if is_map else 0x80)]) + head[1:] + b"".join(map(encode, items))
        )
    return client.encode(value)


def header(changes=None, name=WRITER.name, run="night-1", origin=ORIGIN):
    claims = {15: {1: name, 2: run, 3: origin}}
    return client.protected_header(WRITER, origin, run) | claims | (changes or {})


def payload(**changes):
    return {"v": 1, "seq": 0, "body": {}, "kind": "task", "time": TIME_MS, "parents": []} | changes


def signed(protected=None, content=None):
    protected = header() if protected is None else protected
    return client.sign_entry(
        WRITER, encode(protected), encode(payload() if content is None else content)
    )


def with_fields(**changes):
    return signed(content=payload(**changes))


def with_value(value):
    return with_fields(body={"a": value})


def nested(levels, wrap):
    return wrap(nested(levels - 1, wrap)) if levels else 0


def of_size(size):
    return with_value(bytes(1000 + size - len(with_value(bytes(1000)))))


def blobs(count):
    return {f"blob{i}": [digest(i), i] for i in range(count)}


def valid_entries():
    yield "the smallest", signed(header(name="a", run="a", origin=""), payload(kind="a", time=0))
    yield "a first commit", signed()
    yield "a later commit", with_fields(seq=7, parents=[digest(1), digest(0)], blobs=blobs(2))
    yield "65,535 bytes", of_size(65535)
    yield "the largest seq and time", with_fields(seq=MAX_INT, time=MAX_INT)
    yield "16 parents", with_fields(parents=[digest(i) for i in range(16)])
    yield "32 blobs", with_fields(blobs=blobs(32))
    yield "a blob with an empty name", with_fields(blobs={"": [digest(0), 0]})
    yield "one blob under two names", with_fields(blobs={n: [digest(0), 1] for n in "ab"})
    yield "a kind of 32 bytes", with_fields(kind="a0._-" + "z" * 27)
    yield "a run of 128 bytes", signed(header(run="0Aa._-" + "Z" * 122))
    yield "a run named latest, which only admission refuses", signed(header(run="latest"))
    yield "every type of value", with_value([0, -1, "", b"", True, False, None, [], {}])
    edges = [23, 24, 255, 256, 65535, 65536, 2**32 - 1, 2**32]
    yield "integers at each change of width", with_value(edges + [-1 - n for n in edges])
    yield "the largest integers", with_value([MAX_INT, -MAX_INT])
    yield "text with U+0000, U+FEFF and U+10FFFF", with_value("\ufeffa\0\ud7ff\ue000\U0010ffff")
    yield "a shorter key before a lesser one", with_fields(body={"": 0, "z": 1, "aa": 2})
    yield "keys in UTF-8's order, not UTF-16's", with_fields(body={"\uffffa": 0, "\U00010000": 1})
    yield "keys that differ after U+0000", with_fields(body={"a\0a": 0, "a\0b": 1})
    yield "keys that JavaScript objects have", with_fields(body={"__proto__": {}, "constructor": 1})
    yield "arrays to depth 16", with_value(nested(15, lambda inner: [inner]))
    yield "maps to depth 16", with_value(nested(15, lambda inner: {"a": inner}))
    for title, name in keys.GOOD_NAMES.items():
        yield f"a key's name {title}", signed(header(name=name))


def bad_envelopes():
    entry = signed()
    parts = protected, _, content, signature = cbor2.loads(entry).value

    def tagged(*items):
        return b"\xd2" + encode(list(items))

    def long_form(data):
        return Raw(f"59{len(data):04x}{data.hex()}")

    yield "nothing", b""
    yield "no tag", entry[1:]
    yield "another tag", b"\xd1" + entry[1:]
    yield "the tag in long form", b"\xd8\x12" + entry[1:]
    yield "a second tag", b"\xd9\xd9\xf7" + entry
    yield "the array in long form", b"\xd2\x98\x04" + entry[2:]
    yield "an indefinite array", b"\xd2\x9f" + entry[2:] + b"\xff"
    yield "three items", tagged(*parts[:3])
    yield "five items", tagged(*parts, b"")
    yield "a byte short", entry[:-1]
    yield "a byte after it", entry + b"\0"
    yield "two commits", entry + entry
    yield "the header's length in long form", tagged(long_form(protected), *parts[1:])
    yield "the payload's length in long form", tagged(protected, {}, long_form(content), signature)
    yield "the signature's length in long form", tagged(*parts[:3], long_form(signature))
    yield "a header that is not wrapped", tagged(header(), *parts[1:])
    yield "an unprotected field", tagged(protected, {4: b"x"}, content, signature)
    yield "an indefinite unprotected header", tagged(protected, Raw("bfff"), content, signature)
    yield "an array as unprotected header", tagged(protected, [], content, signature)
    yield "a detached payload", tagged(protected, {}, None, signature)
    yield (
        "a payload in chunks",
        tagged(protected, {}, Raw(f"5f{encode(content).hex()}ff"), signature),
    )
    yield "a signature of 63 bytes", tagged(*parts[:3], signature[:63])
    yield "a signature of 65 bytes", tagged(*parts[:3], signature + b"\0")
    yield "a length of 2^64 - 1", b"\xd2\x84\x5b" + b"\xff" * 8 + entry[4:]


def bad_headers():
    claims = header()[15]
    yield "empty", Raw("")
    yield "a byte after it", Raw(encode(header()).hex() + "00")
    yield "labels out of order", Pairs(reversed(header().items()))
    yield "claims out of order", header({15: Pairs(reversed(claims.items()))})
    yield "a label twice", Pairs([(1, -8), *header().items()])
    for label in header():
        yield f"no label {label}", header({label: ABSENT})
    for label in claims:
        yield f"no claim {label}", header({15: claims | {label: ABSENT}})
        yield f"claim {label} as bytes", header({15: claims | {label: claims[label].encode()}})
    yield "an unknown label", header({33: 0})
    yield "an unknown claim", header({15: claims | {4: 0}})
    yield "another algorithm", header({1: -7})
    yield "the algorithm in long form", header({1: Raw("3807")})
    yield "another content type", header({3: client.CONTENT_TYPE.upper()})
    yield "a key of 31 bytes", header({4: WRITER.public[:31]})
    yield "a key of 33 bytes", header({4: WRITER.public + b"\0"})
    yield "an origin that is not UTF-8", header(origin=Raw("61ff"))
    yield "a run of 129 bytes", header(run="a" * 129)
    for run in ("", ".a", "-a", "_a", "a/b", "a b", "a\n", "a\0", "\u00e9"):
        yield f"the run {run!a}", header(run=run)
    for title, name in keys.BAD_NAMES.items():
        yield f"a key's name {title}", header(name=name)


def bad_payloads():
    pairs = list(payload().items())
    yield "empty", Raw("")
    yield "an array", [1]
    yield "a byte after it", Raw(encode(payload()).hex() + "00")
    yield "a count that is too low", Raw("a5" + encode(payload()).hex()[2:])
    yield "a count that is too high", Raw("a7" + encode(payload()).hex()[2:])
    yield "fields in alphabetical order", Pairs(sorted(pairs))
    yield "a field twice", Pairs([*pairs, pairs[-1]])
    for name in payload():
        yield f"no {name}", payload(**{name: ABSENT})
    for name in ("x", "extra", "signature"):
        yield f"the unknown field {name}", payload(**{name: 0})
    for name in (*payload(), "blobs"):
        yield f"null as {name}", payload(**{name: None})
    for title, value in {"0": 0, "-1": -1, "text": "1", "true": True, "1.0": 1.0}.items():
        yield f"v is {title}", payload(v=value)
    for name in ("seq", "time"):
        yield f"a negative {name}", payload(**{name: -1})
        yield f"a {name} of 2^53", payload(**{name: MAX_INT + 1})
        yield f"a {name} in long form", payload(**{name: Raw("1801")})
    yield "a kind of 33 bytes", payload(kind="a" * 33)
    for kind in ("", "Task", "tasK", "0a", ".a", "a b", "seal\n", "seal\0"):
        yield f"the kind {kind!a}", payload(kind=kind)
    yield "an array as body", payload(body=[])
    yield "17 parents", payload(parents=[digest(i) for i in range(17)])
    yield "a parent twice", payload(parents=[digest(0), digest(1), digest(0)])
    yield "a parent of 31 bytes", payload(parents=[bytes(31)])
    yield "a parent of 33 bytes", payload(parents=[bytes(33)])
    yield "a parent as text", payload(parents=["a" * 32])
    yield "an empty map of blobs", payload(blobs={})
    yield "33 blobs", payload(blobs=blobs(33))
    yield "blobs out of order", payload(blobs=Pairs(reversed(blobs(2).items())))
    yield "a blob's name twice", payload(blobs=Pairs([*blobs(1).items()] * 2))
    yield "a blob's name as bytes", payload(blobs={b"a": [digest(0), 0]})
    for title, reference in {
        "no array": digest(0),
        "no length": [digest(0)],
        "a third item": [digest(0), 0, 0],
        "its items swapped": [0, digest(0)],
        "a hash of 31 bytes": [bytes(31), 0],
        "a negative length": [digest(0), -1],
        "a length of 2^53": [digest(0), MAX_INT + 1],
    }.items():
        yield f"a blob with {title}", payload(blobs={"a": reference})


BAD_VALUES = {
    "2^53": MAX_INT + 1,
    "-2^53": -MAX_INT - 1,
    "2^64 - 1": 2**64 - 1,
    "-2^64": -(2**64),
    "23 in two bytes": Raw("1817"),
    "255 in three bytes": Raw("1900ff"),
    "65,535 in five bytes": Raw("1a0000ffff"),
    "2^32 - 1 in nine bytes": Raw("1b00000000ffffffff"),
    "-1 in two bytes": Raw("3800"),
    "bytes with a length in long form": Raw("580100"),
    "text with a length in long form": Raw("780161"),
    "an array with a count in long form": Raw("9800"),
    "a map with a count in long form": Raw("b800"),
    "indefinite bytes": Raw("5f4100ff"),
    "indefinite text": Raw("7f6161ff"),
    "an indefinite array": Raw("9fff"),
    "an indefinite map": Raw("bfff"),
    "an array that claims 2^32 items": Raw("9b0000000100000000"),
    "a break": Raw("ff"),
    "a reserved head": Raw("1c"),
    "a half float": Raw("f93c00"),
    "a half float with the bits of true": Raw("f90015"),
    "a single float": Raw("fa47c35000"),
    "a double float": 1.1,
    "undefined": Raw("f7"),
    "simple value 0": Raw("e0"),
    "true in two bytes": Raw("f815"),
    "a tagged time": Raw("c100"),
    "a bignum": Raw("c24101"),
    "overlong UTF-8": Raw("62c080"),
    "a surrogate": Raw("63eda080"),
    "U+110000": Raw("64f4908080"),
    "UTF-8 that is cut short": Raw("62e282"),
    "a lone continuation byte": Raw("6180"),
    "an integer as key": {1: 0},
    "bytes as key": {b"a": 0},
    "a key that is not UTF-8": {Raw("61ff"): 0},
    "a key twice": Pairs([("a", 0), ("a", 0)]),
    "keys out of order": Pairs([("b", 0), ("a", 0)]),
    "a longer key first": Pairs([("aa", 0), ("z", 0)]),
    "keys in UTF-16's order": Pairs([("\U00010000", 0), ("\uffffa", 0)]),
    "arrays to depth 17": nested(16, lambda inner: [inner]),
    "maps to depth 17": nested(16, lambda inner: {"a": inner}),
    "an empty array at depth 17": Raw("81" * 15 + "80"),
}


def bad_signatures():
    protected, content = encode(header()), encode(payload())
    message = client.signed_bytes(protected, content)
    for title, signature in {
        "a changed R": flipped(WRITER.sign(message)),
        "a changed S": flipped(WRITER.sign(message), 32),
        "by another key": key("other").sign(message),
        "over the payload alone": WRITER.sign(content),
        "for another time": with_fields(time=TIME_MS + 1)[-64:],
        "for another run": signed(header(run="night-2"))[-64:],
        "for another origin": signed(header(origin="log.example/day"))[-64:],
        "with external data": WRITER.sign(encode(["Signature1", protected, b"x", content])),
    }.items():
        yield title, client.envelope(protected, content, signature)


def accepted(name, entry):
    commit = client.Commit.decode(entry)
    references = commit.payload.get("blobs", {})
    fields = {
        "id": b64(commit.id),
        "signer": commit.signer,
        "run": commit.run,
        "origin": commit.origin,
        "seq": commit.seq,
        "time": commit.payload["time"],
        "kind": commit.kind,
        "body": b64(client.encode(commit.body)),
        "parents": [b64(parent) for parent in commit.parents],
        "blobs": [
            {"name": n, "hash": b64(h), "length": size} for n, (h, size) in references.items()
        ],
    }
    if len(entry) > 4096:
        del fields["body"]
    return {"name": name, "result": "ok", "entry": b64(entry), "commit": fields}


def refused(name, entry, result="malformed"):
    return {"name": name, "result": result, "entry": b64(entry)}


def cases():
    yield from (accepted(name, entry) for name, entry in valid_entries())
    yield refused("65,536 bytes", of_size(65536), "too-big")
    yield refused("version 2", with_fields(v=2), "newer")
    yield refused("version 2 with other fields", signed(content={"v": 2, "new": 1.5}), "newer")
    yield refused("version 2 with another header", signed(header({1: -7}), payload(v=2)), "newer")
    yield from (refused(f"envelope: {name}", entry) for name, entry in bad_envelopes())
    yield from (refused(f"header: {name}", signed(value)) for name, value in bad_headers())
    yield from (refused(f"payload: {name}", signed(None, value)) for name, value in bad_payloads())
    yield from (refused(f"body: {name}", with_value(value)) for name, value in BAD_VALUES.items())
    yield from (refused(f"signature: {name}", entry, "invalid") for name, entry in bad_signatures())
    for title, public, sign, valid in signatures.edge_cases():
        protected, content = encode(header({4: public})), encode(payload())
        entry = client.envelope(protected, content, sign(client.signed_bytes(protected, content)))
        name = f"signature: {title}"
        yield accepted(name, entry) if valid else refused(name, entry, "invalid")
