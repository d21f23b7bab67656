#include "base/files.h"
#include "base/keyfile.h"
#include "base/signer.h"
#include "unit/scratch.h"
#include "unit/vectors.h"

#include <sodium.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void shell(char *command)
{
    pid_t pid;
    int status = -1;
    REQUIRE(posix_spawnp(&pid, "sh", NULL, NULL, (char *[]){"sh", "-ec", command, NULL}, environ) ==
                    0 &&
                waitpid(pid, &status, 0) == pid && status == 0,
            "failed: %s", command);
}

static void expect_key(enum status st, const struct error *err, struct signer *got,
                       const char *name, const uint8_t want[KEY_BYTES])
{
    REQUIRE(st == ST_OK, "%s", err->message);
    assert_string_equal(signer_public(got)->name, name);
    assert_memory_equal(signer_public(got)->bytes, want, KEY_BYTES);
    signer_free(got);
}

static void expect_loaded(const char *path, const struct signer *want)
{
    struct signer *got;
    struct error err;
    enum status st = keyfile_load(path, &got, &err);
    expect_key(st, &err, got, signer_public(want)->name, signer_public(want)->bytes);
}

static void expect_imported(const char *path, const uint8_t want[KEY_BYTES])
{
    struct signer *got;
    struct error err;
    enum status st = keyfile_import(path, "imported", &got, &err);
    expect_key(st, &err, got, "imported", want);
}

/* With a name it imports, and without one it loads. */
static void expect_refused(const char *path, const char *name, const char *cause)
{
    struct signer *got;
    struct error err = {0};
    enum status st = name ? keyfile_import(path, name, &got, &err) : keyfile_load(path, &got, &err);
    REQUIRE(st != ST_OK && got == NULL && strstr(err.message, path) && strstr(err.message, cause),
            "%s: want \"%s\", got \"%s\"", path, cause, err.message);
}

static void a_saved_key_is_private_and_never_overwritten(void **state)
{
    (void)state;
    const struct signer *signer = named_signer("writer");
    struct stat info;
    struct error err;
    REQUIRE_OK(keyfile_save(&io_system, "key", signer, &err), err);
    assert_true(stat("key", &info) == 0 && (info.st_mode & 0777) == 0600);
    assert_int_equal(keyfile_save(&io_system, "key", named_signer("other"), &err), ST_CONFLICT);
    expect_loaded("key", signer);
    expect_imported("key", signer_public(signer)->bytes);
    assert_int_equal(chmod("key", 0640), 0);
    expect_refused("key", NULL, "chmod 600");
    assert_int_equal(chmod("key", 0604), 0);
    expect_refused("key", "imported", "chmod 600");
}

static void a_key_file_survives_an_editor(void **state)
{
    (void)state;
    static const char *const around[][2] = {{"", ""}, {"\xef\xbb\xbf", "\r\n"}, {"\n ", " \n\n"}};
    const struct signer *signer = named_signer("writer");
    for (size_t i = 0; i < COUNT_OF(around); i++) {
        struct buffer text = {0};
        buffer_append_str(&text, around[i][0]);
        signer_encode(signer, &text);
        buffer_append_str(&text, around[i][1]);
        scratch_write("key", buffer_str(&text), 0600);
        expect_loaded("key", signer);
        buffer_free(&text);
    }
}

static void the_wrong_file_is_named_for_what_it_is(void **state)
{
    (void)state;
    scratch_write("public", vkey_text(signer_public(named_signer("writer"))).text, 0600);
    scratch_write("empty", "", 0600);
    expect_refused("public", NULL, "this is a vkey");
    expect_refused("empty", NULL, "PRIVATE+KEY+");
    expect_refused("absent", NULL, "No such file");
}

/* The file holds a public key as the other program writes it, ending in the 32 bytes. */
static const uint8_t *public_bytes(const char *path)
{
    struct buffer content = {0};
    struct error err;
    REQUIRE_OK(file_read(path, 100, &content, &err), err);
    struct bytes encoded = exact_take(&content);
    REQUIRE(encoded.len > KEY_BYTES, "%s is too short", path);
    return encoded.ptr + encoded.len - KEY_BYTES;
}

static void openssh_keys_are_imported(void **state)
{
    (void)state;
    shell("ssh-keygen -q -t ed25519 -N '' -C comment -f id\n"
          "ssh-keygen -q -t ed25519 -N passphrase -a 1 -f locked\n"
          "ssh-keygen -q -t ecdsa -N '' -f other\n"
          "cut -d ' ' -f 2 id.pub | base64 -d >public\n"
          "sed 's/$/\\r/' id >crlf; head -n 4 id >cut; sed 5d id >holed\n"
          "chmod 600 *");
    expect_imported("id", public_bytes("public"));
    expect_imported("crlf", public_bytes("public"));
    expect_refused("id", NULL, "keygen --name NAME --from");
    expect_refused("id", "a b", "a key's name");
    expect_refused("id.pub", "imported", "public key");
    expect_refused("locked", "imported", "encrypted");
    expect_refused("other", "imported", "ecdsa-sha2-nistp256, not Ed25519");
    expect_refused("cut", "imported", "damaged");
    expect_refused("holed", "imported", "damaged");
}

static void pkcs8_keys_are_imported(void **state)
{
    (void)state;
    shell("openssl genpkey -algorithm ed25519 -out key\n"
          "openssl pkey -in key -pubout -outform DER -out public\n"
          "openssl pkey -in key -pubout -out public.pem\n"
          "openssl pkey -in key -aes-128-cbc -passout pass:passphrase -out locked\n"
          "openssl genpkey -algorithm x25519 -out other\n"
          "sed '2s/....$//' key >cut\n"
          "chmod 600 *");
    expect_imported("key", public_bytes("public"));
    expect_refused("public.pem", "imported", "PUBLIC KEY");
    expect_refused("locked", "imported", "encrypted");
    expect_refused("other", "imported", "X25519, not Ed25519");
    expect_refused("cut", "imported", "damaged");
}

static void a_token_is_one_printable_word(void **state)
{
    (void)state;
    static const char *const refused[] = {"", "1234567\n", "1234 5678", "12345678\n12345678",
                                          "1234567é"};
    struct token token;
    struct error err;
    scratch_write("token", "\xef\xbb\xbf!234567~\r\n", 0600);
    REQUIRE_OK(token_load("token", &token, &err), err);
    assert_string_equal(token.text, "!234567~");
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        scratch_write("token", refused[i], 0600);
        assert_int_equal(token_load_or_create("token", &token, &err), ST_MALFORMED);
        assert_null(strstr(err.message, "1234"));
    }
    scratch_write("token", path_format("%0512d", 0).text, 0600);
    REQUIRE_OK(token_load("token", &token, &err), err);
    scratch_write("token", path_format("%0513d", 0).text, 0600);
    assert_int_equal(token_load("token", &token, &err), ST_MALFORMED);
}

static void a_token_is_made_once(void **state)
{
    (void)state;
    struct token first, again, other;
    struct stat info;
    struct error err;
    assert_int_equal(token_load("token", &first, &err), ST_NOT_FOUND);
    REQUIRE_OK(token_load_or_create("token", &first, &err), err);
    REQUIRE_OK(token_load_or_create("token", &again, &err), err);
    REQUIRE_OK(token_load_or_create("other", &other, &err), err);
    assert_string_equal(first.text, again.text);
    assert_string_not_equal(first.text, other.text);
    assert_true(stat("token", &info) == 0 && (info.st_mode & 0777) == 0600);
}

static void a_policy_file_needs_a_log_and_survives_an_editor(void **state)
{
    (void)state;
    struct vkey_text vkey = vkey_text(signer_public(named_signer("log.example")));
    struct policy *policy;
    struct error err;
    scratch_write("trust", path_format("\xef\xbb\xbflog %s\r\nquorum none\r\n", vkey.text).text,
                  0644);
    REQUIRE_OK(policy_load("trust", &policy, &err), err);
    assert_string_equal(policy_log(policy, 0)->origin, "log.example");
    policy_free(policy);
    scratch_write("trust", "quorum none\n", 0644);
    assert_int_equal(policy_load("trust", &policy, &err), ST_MALFORMED);
    assert_true(policy == NULL && strstr(err.message, "trust: the policy has no log"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(a_saved_key_is_private_and_never_overwritten),
        IN_SCRATCH(a_key_file_survives_an_editor),
        IN_SCRATCH(the_wrong_file_is_named_for_what_it_is),
        IN_SCRATCH(openssh_keys_are_imported),
        IN_SCRATCH(pkcs8_keys_are_imported),
        IN_SCRATCH(a_token_is_one_printable_word),
        IN_SCRATCH(a_token_is_made_once),
        IN_SCRATCH(a_policy_file_needs_a_log_and_survives_an_editor),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
