/* Tokens are put together at run time, so that no scanner takes this file for a leak. */
#include "core/text.h"
#include "rules/secrets.h"
#include "unit/unit.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define VALUE "correct \"horse\"/battery"

static struct error err;
static struct secrets *secrets;
static struct buffer text, masked;

static int set_up(void **state)
{
    (void)state;
    REQUIRE_OK(secrets_open(bytes_str("a key"), &secrets, &err), err);
    REQUIRE_OK(secrets_add(secrets, "DB PASSWORD", bytes_str(VALUE "\n"), &err), err);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    secrets_close(secrets);
    buffer_free(&text);
    buffer_free(&masked);
    return 0;
}

static const char *mask(const char *input)
{
    buffer_clear(&masked);
    REQUIRE_OK(secrets_mask(secrets, bytes_str(input), &masked, &err), err);
    return buffer_str(&masked);
}

/* Compares with the placeholders' digits left out. */
static void expect_masked(const char *got, const char *want)
{
    struct buffer plain = {0};
    for (const char *at; (at = strstr(got, "[masked:")) != NULL; got = strchr(at, ']') + 1) {
        const char *name = at + strlen("[masked:");
        buffer_printf(&plain, "%.*s<%.*s>", (int)(at - got), got, (int)strcspn(name, ":"), name);
    }
    buffer_append_str(&plain, got);
    assert_string_equal(buffer_str(&plain), want);
    buffer_free(&plain);
}

static void append_token(const char *prefix, size_t len)
{
    buffer_append_str(&text, prefix);
    for (size_t i = 0; i < len; i++)
        buffer_append_be(&text, 1, (uint8_t) "A1B2C3D4E5F"[i % 11]);
}

static void append_private_key(bool whole)
{
    buffer_printf(&text, "-----BEGIN RSA %s KEY-----", "PRIVATE");
    for (int i = 0; i < 3; i++)
        append_token("\n", 64);
    if (whole)
        buffer_printf(&text, "\nAB==\n-----END RSA %s KEY-----", "PRIVATE");
}

static void a_value_is_masked_in_each_spelling(void **state)
{
    (void)state;
    expect_masked(mask("a" VALUE VALUE "b"), "a<DB_PASSWORD><DB_PASSWORD>b");
    expect_masked(mask("correct \\\"horse\\\"/battery"), "<DB_PASSWORD>");
    expect_masked(mask("?p=correct%20%22horse%22%2Fbattery"), "?p=<DB_PASSWORD>");
    expect_masked(mask("636f72726563742022686f727365222f626174746572790a"), "<DB_PASSWORD>0a");
    for (size_t offset = 0; offset < 3; offset++) {
        buffer_clear(&text);
        base64_append(&text, bytes_str(&("me:" VALUE "\n")[offset]));
        assert_non_null(strstr(mask(buffer_str(&text)), "[masked:DB_PASSWORD:"));
    }
}

static void overlapping_values_are_both_masked(void **state)
{
    (void)state;
    REQUIRE_OK(secrets_add(secrets, "B", bytes_str("battery staple"), &err), err);
    REQUIRE_OK(secrets_add(secrets, "C", bytes_str("correct \"h"), &err), err);
    expect_masked(mask(VALUE " staple"), "<DB_PASSWORD><B>");
}

static void a_short_value_is_refused_and_no_name_gives_one_away(void **state)
{
    (void)state;
    assert_int_equal(secrets_add(secrets, "PIN", bytes_str("1234567"), &err), ST_USAGE);
    assert_non_null(strstr(err.message, "PIN"));
    assert_null(strstr(err.message, "1234567"));
    REQUIRE_OK(secrets_add(secrets, "MY_PASSWORD", bytes_str("PASSWORD"), &err), err);
    expect_masked(mask("PASSWORD"), "<secret>");
}

static void known_shapes_are_masked(void **state)
{
    (void)state;
    static const struct {
        const char *prefix;
        size_t len;
        const char *suffix;
        const char *want;
    } cases[] = {
        {"t=ghp_", 36, "\n", "t=<github-token>\n"},
        {"github_pat_", 82, "", "<github-token>"},
        {"glpat-", 20, "", "<gitlab-token>"},
        {"\\nsk-", 48, "", "\\n<api-key>"},
        {"\x1b[1msk-proj-", 100, "", "\x1b[1m<api-key>"},
        {"sk-ant-api03-", 95, "", "<anthropic-key>"},
        {"AKIA", 16, ",", "<aws-key-id>,"},
        {"aws_secret_access_key = ", 40, "", "aws_secret_access_key = <aws-secret-key>"},
        {"AIza", 35, "", "<google-key>"},
        {"xoxb-1", 40, "", "<slack-token>"},
        {"sk_live_", 24, "", "<stripe-key>"},
        {"hf_", 34, "", "<huggingface-token>"},
        {"eyJ0123456789.eyJ0123456789.", 43, "", "<jwt>"},
        {"PRIVATE+KEY+agent+0123abcd+", 44, "", "<private-key>"},
        {"Authorization: Bearer ", 32, "'", "Authorization: Bearer <authorization>'"},
        {"postgres://app:", 16, "@db/x", "postgres://app:<url-password>@db/x"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buffer_clear(&text);
        append_token(cases[i].prefix, cases[i].len);
        buffer_append_str(&text, cases[i].suffix);
        expect_masked(mask(buffer_str(&text)), cases[i].want);
    }
    for (int whole = 0; whole < 2; whole++) {
        buffer_clear(&text);
        append_private_key(whole);
        buffer_append_str(&text, "\n$ ls");
        expect_masked(mask(buffer_str(&text)), "<private-key>\n$ ls");
    }
}

static void ordinary_text_is_left_alone(void **state)
{
    (void)state;
    append_token("task-", 40);
    append_token(" sk-ecdsa-sha2-nistp256@openssh.com sha256:", 64);
    buffer_printf(&text, " postgres://user:password@localhost \"-----BEGIN %s KEY-----\"",
                  "PRIVATE");
    assert_string_equal(mask(buffer_str(&text)), buffer_str(&text));
    assert_null(secrets_find(secrets, buffer_view(&text)));
    assert_int_equal(secrets_count_placeholders(bytes_str("[masked:x] [masked:x:12]")), 0);
}

static void placeholders_are_stable_keyed_and_counted(void **state)
{
    (void)state;
    append_token(VALUE " ghp_", 36);
    append_token(" " VALUE " ghp_", 37);
    assert_string_equal(secrets_find(secrets, buffer_view(&text)), "DB_PASSWORD");
    char *first = strdup(mask(buffer_str(&text)));
    struct secret_uses uses;
    secrets_take_uses(secrets, &uses);
    assert_int_equal(uses.count, 3);
    assert_int_equal(uses.total, 4);
    assert_int_equal(uses.items[0].count, 2);
    assert_int_equal(secrets_count_placeholders(bytes_str(first)), 4);
    assert_string_equal(mask(first), first);
    secrets_take_uses(secrets, &uses);
    assert_int_equal(uses.total, 0);

    static const char *const keys[] = {"a key", "another", ""};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        secrets_close(secrets);
        REQUIRE_OK(secrets_open(bytes_str(keys[i]), &secrets, &err), err);
        REQUIRE_OK(secrets_add(secrets, "DB_PASSWORD", bytes_str(VALUE), &err), err);
        assert_int_equal(strcmp(mask(buffer_str(&text)), first) == 0, i == 0);
    }
    free(first);
}

static void a_stream_comes_out_the_same_however_it_is_split(void **state)
{
    (void)state;
    append_token("correct " VALUE " task-", 30);
    append_token(" sk-", 30);
    append_token(" x://me:", 14);
    buffer_append_str(&text, "@host\n");
    append_private_key(true);
    append_token(VALUE "ghp_", 36);
    const char *want = mask(buffer_str(&text));
    assert_int_equal(secrets_count_placeholders(bytes_str(want)), 6);
    for (size_t size = 1; size <= text.len; size++) {
        struct secrets_stream stream = {0};
        struct buffer out = {0};
        struct bytes rest = buffer_view(&text), piece;
        while (rest.len > 0 && bytes_take(&rest, size < rest.len ? size : rest.len, &piece))
            REQUIRE_OK(secrets_stream_write(secrets, &stream, piece, &out, &err), err);
        REQUIRE_OK(secrets_stream_finish(secrets, &stream, &out, &err), err);
        assert_string_equal(buffer_str(&out), want);
        buffer_free(&out);
    }
}

static void a_stream_holds_back_only_what_may_be_secret(void **state)
{
    (void)state;
    struct secrets_stream stream = {0};
    REQUIRE_OK(secrets_stream_write(secrets, &stream, bytes_str("done\n"), &masked, &err), err);
    assert_string_equal(buffer_str(&masked), "done\n");
    REQUIRE_OK(secrets_stream_write(secrets, &stream, bytes_str("> correct "), &masked, &err), err);
    assert_string_equal(buffer_str(&masked), "done\n> ");
    secrets_stream_free(&stream);
}

static void a_gap_leaves_no_half_of_a_secret(void **state)
{
    (void)state;
    REQUIRE_OK(secrets_mask_around_gap(secrets, bytes_str("a correct \"hor"),
                                       bytes_str("/battery b"), &masked, &masked, &err),
               err);
    expect_masked(buffer_str(&masked), "a <DB_PASSWORD><DB_PASSWORD> b");
    append_private_key(true);
    struct bytes tail = buffer_view(&text), head;
    assert_true(bytes_take(&tail, 120, &head));
    buffer_clear(&masked);
    REQUIRE_OK(secrets_mask_around_gap(secrets, head, tail, &masked, &masked, &err), err);
    assert_null(strstr(buffer_str(&masked), "A1B2"));
}

enum {
    THREADS = 4,
    ROUNDS = 2000
};

struct masking_thread {
    pthread_t id;
    char value[32];
    struct buffer input, want;
    uint64_t wrong, uses;
};

static void *mask_repeatedly(void *argument)
{
    struct masking_thread *thread = argument;
    struct error failure;
    struct buffer out = {0};
    thread->wrong += secrets_add(secrets, "OWN", bytes_str(thread->value), &failure) != ST_OK;
    for (int i = 0; i < ROUNDS; i++) {
        buffer_clear(&out);
        thread->wrong +=
            secrets_mask(secrets, buffer_view(&thread->input), &out, &failure) != ST_OK ||
            !bytes_equal(buffer_view(&out), buffer_view(&thread->want));
        struct secret_uses uses;
        secrets_take_uses(secrets, &uses);
        thread->uses += uses.total;
    }
    buffer_free(&out);
    return NULL;
}

static void threads_share_a_set(void **state)
{
    (void)state;
    struct masking_thread threads[THREADS] = {0};
    for (size_t i = 0; i < THREADS; i++) { /* Each has its token at another offset. */
        snprintf(threads[i].value, sizeof threads[i].value, "the value of thread %zu", i);
        append_token(" " VALUE " ghp_", 36 + i);
        buffer_append(&threads[i].input, buffer_view(&text));
        buffer_append_str(&threads[i].want, mask(buffer_str(&text)));
    }
    struct secret_uses once;
    secrets_take_uses(secrets, &once);
    assert_int_equal(once.total, THREADS * (THREADS + 1));

    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i].id, NULL, mask_repeatedly, &threads[i]), 0);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(threads[i].id, NULL), 0);
    uint64_t uses = 0;
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(threads[i].wrong, 0);
        assert_non_null(secrets_find(secrets, bytes_str(threads[i].value)));
        uses += threads[i].uses;
        buffer_free(&threads[i].input);
        buffer_free(&threads[i].want);
    }
    assert_int_equal(uses, once.total * ROUNDS);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static bool count_and_excuse(void *questions, struct bytes token)
{
    (void)token;
    ++*(size_t *)questions;
    return true;
}

static void only_shapes_are_excused_and_only_so_many(void **state)
{
    size_t questions = 0;
    struct secret_uses uses;
    (void)state;
    secrets_excuse(secrets, count_and_excuse, &questions);
    for (int i = 0; i < 2 * (SECRETS_MAX_QUESTIONS + 1); i++) {
        append_token(" ghp_", 30);
        buffer_printf(&text, "%d", i / 2);
    }
    buffer_append_str(&text, " " VALUE);
    assert_null(strstr(mask(buffer_str(&text)), "ghp_"));
    secrets_take_uses(secrets, &uses);
    assert_int_equal(questions, SECRETS_MAX_QUESTIONS);
    assert_int_equal(uses.count, 2);
    assert_int_equal(uses.total, 3);
    assert_string_equal(uses.items[1].name, "DB_PASSWORD");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_value_is_masked_in_each_spelling),
        TEST(overlapping_values_are_both_masked),
        TEST(a_short_value_is_refused_and_no_name_gives_one_away),
        TEST(known_shapes_are_masked),
        TEST(ordinary_text_is_left_alone),
        TEST(placeholders_are_stable_keyed_and_counted),
        TEST(a_stream_comes_out_the_same_however_it_is_split),
        TEST(a_stream_holds_back_only_what_may_be_secret),
        TEST(a_gap_leaves_no_half_of_a_secret),
        TEST(threads_share_a_set),
        TEST(only_shapes_are_excused_and_only_so_many),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
