"""Signatures on which Ed25519 libraries disagree. Each is (title, public key, sign, is valid)."""

import hashlib

from nacl import bindings

from vectors.common import key

ORDER = 2**252 + 27742317777372353535851937790883648493
PRIME = 2**255 - 19


def _bytes(number):
    return number.to_bytes(32, "little")


def _number(data):
    return int.from_bytes(data, "little")


def _times_base(scalar):
    return bindings.crypto_scalarmult_ed25519_base_noclamp(_bytes(scalar))


def _challenge(r, public, message):
    return _number(hashlib.sha512(r + public + message).digest()) % ORDER


IDENTITY = _bytes(1)
ORDER_2 = _bytes(PRIME - 1)
SMALL_ORDER_KEYS = {
    "the identity": IDENTITY,
    "a point of order 2": ORDER_2,
    "a point of order 4": bytes(32),
    "the identity with y above the prime": _bytes(PRIME + 1),
    "the identity with its sign bit set": _bytes(1 + 2**255),
}
SECRET = 0x6E696768746C6F67


def _signer(public, secret, remainder=0, r_offset=IDENTITY):
    """Tries nonces until the challenge has this remainder modulo 8. With 0, any small-order part
    of the key drops out, and the cofactorless equation holds."""

    def sign(message):
        for nonce in range(1, 1000):
            r = bindings.crypto_core_ed25519_add(_times_base(nonce), r_offset)
            challenge = _challenge(r, public, message)
            if challenge % 8 == remainder:
                return r + _bytes((nonce + challenge * secret) % ORDER)
        raise AssertionError("no nonce fits")

    return sign


def edge_cases():
    honest = key("agent.example")
    plain = _times_base(SECRET)
    mixed = bindings.crypto_core_ed25519_add(plain, ORDER_2)

    def adding_to_s(amount):
        def sign(message):
            signature = honest.sign(message)
            return signature[:32] + _bytes(_number(signature[32:]) + amount)

        return sign

    def with_r(r):
        return lambda message: r + _bytes(_challenge(r, plain, message) * SECRET % ORDER)

    yield "a signature with a chosen nonce", plain, _signer(plain, SECRET), True
    yield "a key of mixed order, valid without the cofactor", mixed, _signer(mixed, SECRET), True
    yield "a key of mixed order, valid only with it", mixed, _signer(mixed, SECRET, 1), False
    yield "R of mixed order", plain, _signer(plain, SECRET, 0, ORDER_2), False
    yield "R is the identity", plain, with_r(IDENTITY), False
    yield "R is the identity with y above the prime", plain, with_r(_bytes(PRIME + 1)), False
    yield "S + L", honest.public, adding_to_s(ORDER), False
    yield "S + 8L", honest.public, adding_to_s(8 * ORDER), False
    yield "S with its top bit set", honest.public, adding_to_s(2**255), False
    yield "a signature of zeroes", honest.public, lambda _: bytes(64), False
    yield "the key and R are the identity", IDENTITY, lambda _: IDENTITY + bytes(32), False
    yield "a key that is not on the curve", _bytes(2), honest.sign, False
    for title, public in SMALL_ORDER_KEYS.items():
        yield f"the key is {title}", public, _signer(public, 0), False
