#include "base/fields.h"
#include "base/signer.h"
#include "core/admission.h"
#include "core/dcbor.h"
#include "core/table.h"
#include "unit/vectors.h"

#include <sodium.h>

struct log {
    struct admission rules;
    struct table ids;
    struct table heads; /* The hash of a run's name => struct run_head */
};

static enum status find_commit(void *log, const struct hash *id, struct error *err)
{
    if (table_find(&((struct log *)log)->ids, id) == NULL)
        return error_set(err, ST_NOT_FOUND, "no such commit");
    return ST_OK;
}

static void log_begin(struct log *log, struct bytes origin)
{
    *log = (struct log){.rules = {origin, admin_create(), find_commit, log},
                        .heads = {.value_size = sizeof(struct run_head)}};
    assert_non_null(log->rules.admin);
}

static void log_end(struct log *log)
{
    admin_free(log->rules.admin);
    table_free(&log->ids);
    table_free(&log->heads);
}

static enum status log_offer(struct log *log, const struct commit *commit, struct error *err)
{
    struct hash run = hash_bytes(commit->run);
    enum status st = commit_verify(commit, err);
    if (st == ST_OK)
        st = admission_admit(&log->rules, commit, log->ids.count, table_find(&log->heads, &run),
                             err);
    if (st == ST_OK) {
        struct run_head *head = table_put(&log->heads, &run);
        REQUIRE(head != NULL && table_put(&log->ids, &commit->id) != NULL, "out of memory");
        *head = admission_head_after(commit);
    }
    return st;
}

static void vectors_get_their_answers(void **state)
{
    (void)state;
    const json_t *cases = vectors_own("admission.json"), *item, *step;
    FOR_EACH_ITEM (item, cases) {
        struct log log;
        log_begin(&log, vector_text(item, "origin"));
        FOR_EACH_ITEM (step, vector_field(item, "steps")) {
            struct commit commit = vector_commit(step, "entry");
            struct error err = {0};
            vector_expect(step, log_offer(&log, &commit, &err), &err);
        }
        log_end(&log);
    }
}

static struct bytes key_body(const char *field, const char *name)
{
    struct fields fields = {0};
    struct buffer body = {0};
    fields_str(&fields, field, vkey_text(signer_public(named_signer(name))).text);
    fields_finish(&fields, &body);
    return exact_take(&body);
}

static struct bytes erase_body(struct bytes first, struct bytes second, const char *reason)
{
    struct fields fields = {0};
    struct buffer body = {0}, *blobs = fields_add(&fields, bytes_str("blobs"));
    dcbor_put_array(blobs, 2);
    dcbor_put_bytes(blobs, first);
    dcbor_put_bytes(blobs, second);
    fields_str(&fields, "reason", reason);
    fields_finish(&fields, &body);
    return exact_take(&body);
}

/* Offers the admin run's next commit at this index, with the index as its time. */
static enum status admit(struct log *log, uint64_t index, const char *kind, struct bytes body)
{
    const struct run_head *head = admin_head(log->rules.admin);
    struct commit_draft draft = {
        .run = bytes_str(ADMIN_RUN), .kind = bytes_str(kind), .time_ms = index, .body = body};
    struct error err;
    if (head != NULL) {
        draft.seq = head->seq + 1;
        draft.parents = &head->id;
        draft.parent_count = 1;
    }
    struct commit commit = signed_commit(draft, named_signer("root"));
    return admission_admit(&log->rules, &commit, index, NULL, &err);
}

static void begin_with_a_writer(struct log *log)
{
    log_begin(log, bytes_str("log.example"));
    assert_int_equal(admit(log, 0, "genesis", key_body("root", "root")), ST_OK);
    assert_int_equal(admit(log, 10, "grant", key_body("key", "writer")), ST_OK);
}

static void a_writer_is_judged_by_the_grants_at_its_index(void **state)
{
    (void)state;
    struct commit commit = signed_commit((struct commit_draft){0}, named_signer("writer"));
    struct log log;
    struct error err;
    begin_with_a_writer(&log);
    assert_int_equal(admit(&log, 20, "revoke", key_body("key", "writer")), ST_OK);
    for (uint64_t index = 0; index < 30; index++)
        assert_int_equal(admission_admit(&log.rules, &commit, index, NULL, &err),
                         index > 10 && index < 20 ? ST_OK : ST_DENIED);
    log_end(&log);
}

static void the_admin_chain_begins_at_zero_and_moves_forward(void **state)
{
    (void)state;
    struct log log;
    log_begin(&log, bytes_str("log.example"));
    assert_int_equal(admit(&log, 1, "genesis", key_body("root", "root")), ST_MALFORMED);
    assert_null(admin_genesis_key(log.rules.admin));
    log_end(&log);
    begin_with_a_writer(&log);
    assert_int_equal(admit(&log, 10, "grant", key_body("key", "other")), ST_MALFORMED);
    assert_int_equal(admit(&log, 9, "grant", key_body("key", "other")), ST_MALFORMED);
    log_end(&log);
}

static void the_first_erasure_stands_and_a_refused_one_leaves_nothing(void **state)
{
    (void)state;
    const struct hash a = {{1}}, b = {{2}}, c = {{3}};
    struct log log;
    begin_with_a_writer(&log);
    const struct admin *admin = log.rules.admin;
    assert_int_equal(admit(&log, 11, "erase", erase_body(hash_view(&c), bytes_str("short"), "")),
                     ST_MALFORMED);
    assert_null(admin_erasure(admin, &c));
    assert_int_equal(admit(&log, 11, "erase", erase_body(hash_view(&b), hash_view(&a), "one")),
                     ST_OK);
    struct hash first = admin_head(admin)->id;
    assert_int_equal(admit(&log, 12, "erase", erase_body(hash_view(&a), hash_view(&c), "two")),
                     ST_OK);

    const struct admin_erasure *erasure = admin_erasure(admin, &a);
    assert_true(erasure->index == 11 && erasure->time_ms == 11 && bytes_is(erasure->reason, "one"));
    assert_true(hash_equal(&erasure->commit, &first));
    assert_true(bytes_is(admin_erasure(admin, &c)->reason, "two"));
    assert_int_equal(admin_erased_count(admin), 3);
    assert_true(hash_equal(admin_erased_at(admin, 0), &b) && admin_erased_at(admin, 3) == NULL);
    admin_rewind(log.rules.admin, 12);
    assert_true(admin_erasure(admin, &a) != NULL && admin_erasure(admin, &c) == NULL);
    log_end(&log);
}

static void rewinding_undoes_each_kind(void **state)
{
    (void)state;
    const uint8_t *writer = signer_public(named_signer("writer"))->bytes;
    struct log log;
    begin_with_a_writer(&log);
    struct admin *admin = log.rules.admin;
    assert_int_equal(admit(&log, 11, "revoke", key_body("key", "writer")), ST_OK);
    assert_int_equal(admit(&log, 12, "root", key_body("root", "heir")), ST_OK);
    admin_rewind(admin, 13);
    assert_string_equal(admin_root_key(admin)->name, "heir");
    assert_string_equal(admin_genesis_key(admin)->name, "root");
    admin_rewind(admin, 12);
    assert_string_equal(admin_root_key(admin)->name, "root");
    assert_int_equal(admit(&log, 12, "grant", key_body("key", "heir")), ST_OK);
    assert_int_equal(admin_grant(admin, writer)->revoked_at, 11);
    admin_rewind(admin, 11);
    assert_true(admin_grant(admin, writer)->revoked_at == INDEX_NEVER &&
                admin_head(admin)->seq == 1);
    admin_rewind(admin, 1);
    assert_null(admin_grant(admin, writer));
    admin_rewind(admin, 0);
    assert_true(admin_head(admin) == NULL && admin_root_key(admin) == NULL);
    log_end(&log);
}

static enum status fail_to_find(void *context, const struct hash *id, struct error *err)
{
    (void)context, (void)id;
    return error_set(err, ST_IO, "the index is unreadable");
}

static void a_failed_look_up_is_not_blamed_on_the_commit(void **state)
{
    (void)state;
    struct commit_draft draft = {.parents = &(struct hash){{1}}, .parent_count = 1};
    struct commit commit = signed_commit(draft, named_signer("writer"));
    struct log log;
    struct error err;
    begin_with_a_writer(&log);
    log.rules.find_commit = fail_to_find;
    assert_int_equal(admission_admit(&log.rules, &commit, 11, NULL, &err), ST_IO);
    log.rules.find_commit = NULL;
    REQUIRE_OK(admission_admit(&log.rules, &commit, 11, NULL, &err), err);
    log_end(&log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vectors_get_their_answers),
        cmocka_unit_test(a_writer_is_judged_by_the_grants_at_its_index),
        cmocka_unit_test(the_admin_chain_begins_at_zero_and_moves_forward),
        cmocka_unit_test(the_first_erasure_stands_and_a_refused_one_leaves_nothing),
        cmocka_unit_test(rewinding_undoes_each_kind),
        cmocka_unit_test(a_failed_look_up_is_not_blamed_on_the_commit),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
