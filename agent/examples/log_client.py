#!/usr/bin/python3
"""Appends signed commits straight to a log and checks their receipts, as spec/formats.md says.

As a program, it records each line of its input in a new run, and seals it:

    uptime | log_client.py URL POLICY KEY RUN
"""

import base64
import hashlib
import json
import os
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import cbor2
from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

Value: TypeAlias = "int | str | bytes | bool | None | Sequence[Value] | Mapping[str, Value]"

COSE_SIGN1 = 18
EDDSA = -8
CONTENT_TYPE = "application/vnd.nightlog.commit+cbor"
ATTEMPTS = 5


class LogError(Exception):
    """The log refused a commit, could not be reached, or sent a receipt that is not true."""


def sha256(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()


def encode(value: object) -> bytes:
    return cbor2.dumps(value, canonical=True)


def split_key(text: str) -> tuple[str, bytes, bytes]:
    """The name, the key ID and the 32 bytes of `name+id+base64`."""
    name, key_id, typed = text.split("+", 2)
    return name, bytes.fromhex(key_id), base64.b64decode(typed)[1:]


def root_from_proof(leaf: bytes, index: int, size: int, proof: Sequence[bytes]) -> bytes:
    """RFC 9162, section 2.1.3.2."""
    if not 0 <= index < size:
        raise ValueError("the index is outside the tree")
    node, last = leaf, size - 1
    for sibling in proof:
        if last == 0:
            raise ValueError("the proof is too long")
        if index % 2 == 1 or index == last:
            node = sha256(b"\x01", sibling, node)
            while index % 2 == 0 and index > 0:
                index, last = index // 2, last // 2
        else:
            node = sha256(b"\x01", node, sibling)
        index, last = index // 2, last // 2
    if last != 0:
        raise ValueError("the proof is too short")
    return node


@dataclass(frozen=True)
class Receipt:
    commit: bytes
    index: int
    text: str


class Log:
    def __init__(self, url: str, policy: Path) -> None:
        """The log's key comes from the policy's first `log` line, never from the server."""
        lines = [line.split() for line in policy.read_text(encoding="utf-8-sig").splitlines()]
        vkeys = [words[1] for words in lines if len(words) > 1 and words[0] == "log"]
        if not vkeys:
            raise ValueError(f"{policy} has no `log` line")
        self.url = url.rstrip("/")
        self.origin, self._key_id, public = split_key(vkeys[0])
        self._key = VerifyKey(public)

    def append(self, entry: bytes, blobs: Sequence[bytes]) -> Receipt:
        commit = sha256(b"\x00", entry)
        reply = self._post(entry + b"".join(encode(blob) for blob in blobs))
        try:
            return self._check_receipt(reply.decode(), commit)
        except (ValueError, CryptoError) as error:
            raise LogError(f"bad receipt: {error}") from error

    def _post(self, body: bytes) -> bytes:
        """The log recognises a commit that it has, so sending one again is safe."""
        headers = {"Content-Type": "application/cbor-seq"}
        request = urllib.request.Request(f"{self.url}/v1/commits", body, headers)
        cause = ""
        for attempt in range(ATTEMPTS):
            time.sleep(attempt)
            try:
                with urllib.request.urlopen(request, timeout=60) as reply:
                    return bytes(reply.read())
            except urllib.error.HTTPError as error:
                is_problem = error.headers.get_content_type() == "application/problem+json"
                cause = (
                    f"{error.code}: {json.load(error)['detail'] if is_problem else error.reason}"
                )
                if error.code not in (429, 503):
                    break
            except OSError as error:
                cause = str(error)
        raise LogError(cause)

    def _check_receipt(self, text: str, commit: bytes) -> Receipt:
        head, checkpoint, signatures = text.split("\n\n")
        version, *lines = head.split("\n")
        if lines and lines[0].startswith("extra "):
            del lines[0]
        if version != "c2sp.org/tlog-proof@v1" or not lines:
            raise ValueError("it is not a tlog-proof of version 1")
        origin, size, root = checkpoint.split("\n")
        prefix = f"\u2014 {self.origin} "
        named = [line for line in signatures.split("\n") if line.startswith(prefix)]
        decoded = [base64.b64decode(line.removeprefix(prefix)) for line in named]
        ours = [signature[4:] for signature in decoded if signature[:4] == self._key_id]
        if origin != self.origin or not ours:
            raise ValueError("the policy's log has not signed it")
        self._key.verify(f"{checkpoint}\n".encode(), ours[0])
        index = int(lines[0].removeprefix("index "))
        proof = [base64.b64decode(line) for line in lines[1:]]
        if root_from_proof(commit, index, int(size), proof) != base64.b64decode(root):
            raise ValueError("it does not prove this commit")
        return Receipt(commit, index, text)


class Run:
    """A new chain of commits. After a LogError the log may or may not have the last one."""

    def __init__(self, log: Log, key_file: Path, name: str) -> None:
        text = key_file.read_text(encoding="utf-8-sig").strip()
        if not text.startswith("PRIVATE+KEY+"):
            raise ValueError(f"{key_file} is not a private key")
        key_name, _, seed = split_key(text.removeprefix("PRIVATE+KEY+"))
        self._log = log
        self._key = SigningKey(seed)
        claims = {1: key_name, 2: name, 3: log.origin}
        public = bytes(self._key.verify_key)
        self._protected = encode({1: EDDSA, 3: CONTENT_TYPE, 4: public, 15: claims})
        self._seq = 0
        self._parents: list[bytes] = []

    def commit(
        self, kind: str, body: Mapping[str, Value], blobs: Mapping[str, bytes] | None = None
    ) -> Receipt:
        """A body can never be erased, so keep it to short facts. Nothing here is masked."""
        salted = {name: os.urandom(16) + content for name, content in (blobs or {}).items()}
        fields: dict[str, Value] = {
            "v": 1,
            "seq": self._seq,
            "time": time.time_ns() // 1_000_000,
            "kind": kind,
            "parents": self._parents,
            "body": body,
        }
        if salted:
            fields["blobs"] = {
                name: [sha256(b"\x02", blob), len(blob) - 16] for name, blob in salted.items()
            }
        payload = encode(fields)
        signature = self._key.sign(encode(["Signature1", self._protected, b"", payload])).signature
        entry = encode(cbor2.CBORTag(COSE_SIGN1, [self._protected, {}, payload, signature]))
        receipt = self._log.append(entry, list(salted.values()))
        self._seq += 1
        self._parents = [receipt.commit]
        return receipt


def main(url: str, policy: str, key: str, name: str) -> None:
    run = Run(Log(url, Path(policy)), Path(key), name)
    run.commit("task", {"reported": True}, {"task": b"Lines from standard input"})
    for number, line in enumerate(sys.stdin.buffer, 1):
        receipt = run.commit("reported", {"kind": "line", "body": {"n": number}}, {"text": line})
        print(f"sha256:{receipt.commit.hex()} at index {receipt.index}", flush=True)
    run.commit("seal", {"status": "done"})


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit("usage: log_client.py URL POLICY KEY RUN")
    try:
        main(*sys.argv[1:])
    except (LogError, OSError, ValueError) as failure:
        sys.exit(f"log_client.py: {failure}")
