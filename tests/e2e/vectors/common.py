from support import client

ORIGIN = "log.example/night"
TIME_MS = 1_800_000_000_000
MAX_INT = 2**53 - 1
SALT = bytes(range(16))


def key(name):
    return client.Key(name, client.sha256(f"nightlog test key {name}".encode()))


def digest(number):
    return client.leaf_hash(str(number).encode())


def flipped(data, at=0):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


def text_field(value):
    """JSON cannot hold text that is not UTF-8."""
    return {"base64": client.b64(value)} if isinstance(value, bytes) else value
