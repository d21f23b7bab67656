"""verify/core is all that a verdict on a bundle depends on, and is small enough to audit."""

import re
import shutil
import subprocess

import pytest
from support import dishonest_log, programs

CORE = programs.REPOSITORY / "verify" / "core"
TESTS = programs.REPOSITORY / "tests" / "e2e"
# All that core may call. None of it does I/O, uses threads or signs. The one source of randomness,
# crypto_shorthash_keygen, only picks the slots of hash tables.
ALLOWED = re.compile(
    r"""abort|malloc|calloc|realloc|reallocarray|free|mem(chr|cmp|cpy|move|set)|v?snprintf
    |str(chr|cmp|dup|error_r|len|nlen|sep|tok_r)|cbor_(stream_decode|encode_\w+|null_\w+)
    |SHA256_(Init|Update|Final)|EVP_EncodeBlock|crypto_sign_verify_detached
    |crypto_shorthash(_keygen)?|sodium_(bin2hex|hex2bin|bin2base64|base642bin|base64_encoded_len)
    |__(mem(cpy|move|set)|v?snprintf)_chk|__stack_chk_(fail|guard)|__popcount\w+|__aarch64_ldadd\w+
    |_GLOBAL_OFFSET_TABLE_""",
    re.VERBOSE,
)


def output(*argv, cwd=None):
    return subprocess.run(argv, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_core_is_at_most_5000_lines():
    assert 1000 < sum(file.read_text().count("\n") for file in CORE.iterdir()) <= 5000


def test_the_manual_names_every_file_of_core():
    manual = (CORE.parent / "README.md").read_text().partition("## Read the code")[2]
    assert [file.name for file in CORE.iterdir() if f"`{file.stem}`" not in manual] == []


def test_core_alone_gives_the_verdict(tmp_path, sanitized):
    if sanitized:
        pytest.skip("the plain pass has built it")
    shutil.copytree(CORE, tmp_path / "core")  # So that no other folder's header can be found.
    libraries = ["libsodium", "libcrypto", "libcbor"]
    cc = [
        "cc",
        "-std=c17",
        "-D_GNU_SOURCE",
        "-I.",
        *output("pkg-config", "--cflags", *libraries).split(),
    ]
    output(*cc, "-r", "-nostdlib", "-o", "core.o", *tmp_path.glob("core/*.c"), cwd=tmp_path)
    called = output("nm", "-u", "-P", tmp_path / "core.o").split()[::2]
    assert "crypto_sign_verify_detached" in called
    assert [name for name in called if not ALLOWED.fullmatch(name)] == []

    links = output("pkg-config", "--libs", *libraries).split()
    output(*cc, "-o", "verdict", TESTS / "support/core_verdict.c", "core.o", *links, cwd=tmp_path)

    def verdict(policy, bundle):
        done = subprocess.run(
            [tmp_path / "verdict", policy], input=bundle, stdout=subprocess.PIPE, check=False
        )
        return done.returncode, done.stdout.decode().strip()

    policy = (TESTS / "fixtures/verify/policy").read_text()
    bundle = (TESTS / "fixtures/verify/v1.bundle").read_bytes()
    assert verdict(policy, bundle) == (0, "verified")
    assert verdict(policy, bundle[:-1])[0] == 1
    history = dishonest_log.History()
    history.add(*history.night()[:-1])
    unsealed = dishonest_log.bundle(dishonest_log.bundle_items(history, "night", None))
    assert verdict(history.policy, unsealed) == (3, "incomplete")
    assert verdict(policy, unsealed)[0] == 1
