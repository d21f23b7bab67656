from support.client import COSIGNATURE, ED25519, Vkey, b64

from vectors.common import flipped, key

GOOD_NAMES = {
    "of one byte": "a",
    "of 255 bytes": "n" * 255,
    "of 255 bytes in 85 characters": "\u591c" * 85,
    "with punctuation": "agent@host.example/a_b-c:1",
    "beyond the basic plane": "owl-\U0001f989",
    "that begins with U+FEFF": "\ufeffa",
}
BAD_NAMES = {
    "that is empty": "",
    "of 256 bytes": "n" * 256,
    "of 258 bytes in 86 characters": "\u591c" * 86,
    "with a space": "a b",
    "with a plus": "a+b",
    "with a newline": "a\nb",
    "that ends in a newline": "a\n",
    **{
        f"with U+{code:04X}": f"a{chr(code)}b"
        for code in (0x00, 0x09, 0x1B, 0x7F, 0x85, 0x9B, 0xA0, 0x2003, 0x2028, 0x3000)
    },
}


def cases():
    signer = key("agent.example")
    public = signer.public
    name, key_id, encoded = signer.vkey.split("+", 2)

    def good(title, parsed, text=None):
        answer = {"name": parsed.name, "id": parsed.id.hex(), "public": b64(parsed.public)}
        case = {"name": title, "vkey": text or str(parsed), "type": parsed.algorithm}
        return case | {"result": "ok", "key": answer}

    def bad(title, text, algorithm=ED25519):
        return {"name": title, "vkey": str(text), "type": algorithm, "result": "malformed"}

    yield good("a signing key", Vkey(name, public))
    yield good("a witness's key", Vkey(name, public, COSIGNATURE))
    yield good("base64 with plus signs", Vkey(name, b"\xef\xbe" + b"\xfb\xef\xbe" * 10))
    yield good("an ID in upper case", Vkey(name, public), f"{name}+{key_id.upper()}+{encoded}")
    for title, other in GOOD_NAMES.items():
        yield good(f"a name {title}", Vkey(other, public))
    for title, other in BAD_NAMES.items():
        yield bad(f"a name {title}", Vkey(other, public))

    yield bad("nothing", "")
    yield bad("a name alone", name)
    yield bad("no key", f"{name}+{key_id}+")
    yield bad("no ID", f"{name}+{encoded}")
    yield bad("an ID of seven digits", f"{name}+{key_id[1:]}+{encoded}")
    yield bad("an ID of nine digits", f"{name}+0{key_id}+{encoded}")
    yield bad("an ID that is not hex", f"{name}+{key_id[:7]}g+{encoded}")
    yield bad("a wrong ID", f"{name}+{flipped(signer.id).hex()}+{encoded}")
    yield bad("the ID of another name", f"other+{key_id}+{encoded}")
    yield bad("a key of 31 bytes", Vkey(name, public[:31]))
    yield bad("a key of 33 bytes", Vkey(name, public + b"\0"))
    yield bad("a witness's key for signing", signer.witness_vkey)
    yield bad("a signing key for a witness", signer.vkey, COSIGNATURE)
    yield bad("an unknown type", Vkey(name, public, 2))
    yield bad("a private key", signer.private_text)
    yield bad("surplus padding", signer.vkey + "====")
    yield bad("a newline after it", signer.vkey + "\n")
    yield bad("a space before it", " " + signer.vkey)
    yield bad("a space in the base64", f"{name}+{key_id}+{encoded[:8]} {encoded[8:]}")
    slashes = str(Vkey(name, b"\xff" * 32))
    yield bad("URL-safe base64", slashes.replace("/", "_"))
    yield bad("base64 that is not ASCII", slashes[:-2] + "\u00ff")
