/* Whichever allocation fails, core gives the answer that it would have given, or ST_IO. */
#include "base/files.h"
#include "core/admission.h"
#include "core/bundle.h"
#include "core/bundle_source.h"
#include "core/receipt.h"
#include "core/verdict.h"
#include "source/pool.h"
#include "unit/failing_malloc.h"
#include "unit/vectors.h"

#include <sodium.h>
#include <string.h>

static struct bytes fixture(const char *name)
{
    struct buffer text = {0};
    struct error err;
    REQUIRE_OK(file_read(path_join("tests/e2e/fixtures/verify", name).text, SIZE_MAX, &text, &err),
               err);
    return exact_take(&text);
}

static enum status read_memory(void *rest, uint8_t *out, size_t size, size_t *got,
                               struct error *err)
{
    (void)err;
    *got = ((struct bytes *)rest)->len < size ? ((struct bytes *)rest)->len : size;
    REQUIRE(bytes_take_copy(rest, *got, out), "the bytes are there");
    return ST_OK;
}

static void close_memory(void *rest)
{
    (void)rest;
}

static enum verdict judge(struct bytes policy, struct bytes bundle, const struct job_runner *runner)
{
    struct byte_stream stream = {"bundle", read_memory, close_memory, &bundle};
    struct trust trust = {0};
    struct source *source = NULL;
    struct run_facts facts;
    struct error err;
    enum status st = policy_parse(policy, &trust.policy, &err);
    if (st == ST_OK)
        st = bundle_source_open(stream, &source, &err);
    if (st == ST_OK)
        st = check_run(source, &(struct source_query){0}, &trust, &(struct observer){0}, runner,
                       &facts, &err);
    else if (runner != NULL)
        st = runner->finish(runner->context, st, &err);
    source_close(source);
    trust_free(&trust);
    return st == ST_OK ? verdict_of_run(&facts) : verdict_of_error(&err);
}

struct bundle_case {
    const char *name;
    struct bytes policy, bundle;
    enum verdict want;
    bool with_pool;
};

static void judge_case(void *context)
{
    const struct bundle_case *item = context;
    struct pool *pool = item->with_pool ? pool_create() : NULL;
    struct job_runner runner = pool_runner(pool);
    if (item->with_pool && pool == NULL)
        return;
    enum verdict got = judge(item->policy, item->bundle, pool != NULL ? &runner : NULL);
    REQUIRE(got == item->want || (got == VERDICT_NONE && allocation_failed()),
            "%s: the verdict is %d", item->name, got);
}

enum change {
    KEEP_ALL,
    DROP_BLOBS,
    SPOIL_BLOBS,
    SPOIL_SIGNATURES,
    DROP_END,
};

static struct bytes changed(struct bytes in, enum change change)
{
    struct buffer out = {0};
    struct bundle_item item;
    struct error err;
    REQUIRE_OK(bundle_header_take(&in, &err), err);
    bundle_header_encode(&out);
    while (in.len > 0) {
        REQUIRE_OK(bundle_item_take(&in, &item, &err), err);
        if (item.type == BUNDLE_BLOB && change == DROP_BLOBS)
            item.type = BUNDLE_NO_BLOB;
        if (item.type != BUNDLE_END || change != DROP_END)
            bundle_item_encode(&item, &out);
        if ((item.type == BUNDLE_BLOB && change == SPOIL_BLOBS) ||
            (item.type == BUNDLE_COMMIT && !item.has_proof && change == SPOIL_SIGNATURES))
            out.ptr[out.len - 1] ^= 1;
    }
    return exact_take(&out);
}

static void a_bundle_gets_its_verdict_or_none(void **state)
{
    (void)state;
    struct bytes policy = fixture("policy"), bundle = fixture("v1.bundle");
    struct buffer witnessed = {0};
    struct bytes rest = policy, log;
    assert_true(bytes_take_line(&rest, &log));
    buffer_printf(&witnessed, "%.*s\nwitness a %s\nquorum a\n", BYTES_ARG(log),
                  "witness.example/a+4b81c8e4+BA+xy9Y6bTfxHfxrGxqcFFlYbZcfEgOR0XCJGJSofxJ+");
    struct bundle_case cases[] = {
        {"whole", policy, changed(bundle, KEEP_ALL), VERDICT_VERIFIED, false},
        {"no blobs", policy, changed(bundle, DROP_BLOBS), VERDICT_INCOMPLETE, false},
        {"not witnessed", exact_take(&witnessed), bundle, VERDICT_INCOMPLETE, false},
        {"bad blobs", policy, changed(bundle, SPOIL_BLOBS), VERDICT_FAILED, false},
        {"bad signatures", policy, changed(bundle, SPOIL_SIGNATURES), VERDICT_FAILED, false},
        {"no end", policy, changed(bundle, DROP_END), VERDICT_FAILED, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(fail_each_allocation(judge_case, &cases[i]) >= 10);
        cases[i].with_pool = true;
        assert_true(fail_each_allocation(judge_case, &cases[i]) >= 10);
    }
}

static enum status lose_job(void *context, struct job job, struct bytes data, struct error *err)
{
    return job.label == *(uint64_t *)context ? ST_OK : job.check(job.context, data, job.label, err);
}

static enum status finish_nothing(void *context, enum status st, struct error *err)
{
    (void)context;
    (void)err;
    return st;
}

static void a_runner_that_loses_a_job_passes_no_run(void **state)
{
    (void)state;
    uint64_t lost_seq = UINT64_MAX;
    struct job_runner runner = {lose_job, finish_nothing, &lost_seq};
    assert_int_equal(judge(fixture("policy"), fixture("v1.bundle"), &runner), VERDICT_VERIFIED);
    lost_seq = 4;
    assert_int_equal(judge(fixture("policy"), fixture("v1.bundle"), &runner), VERDICT_NONE);
}

struct note_case {
    const json_t *item;
    struct bytes policy, note, receipt;
    struct hash leaf;
};

/* True if the case's answer is "ok", and core has given it. */
static bool expect(const json_t *item, enum status got, const struct error *err)
{
    return !(got == ST_IO && allocation_failed()) && vector_expect(item, got, err);
}

static void check_note_case(void *context)
{
    const struct note_case *input = context;
    struct verified_checkpoint under = {0};
    struct receipt receipt;
    struct policy *policy;
    struct error err;
    bool has_note = json_object_get(input->item, "note") != NULL;
    bool has_receipt = json_object_get(input->item, "receipt") != NULL;
    enum status st = policy_parse(input->policy, &policy, &err);
    if (st == ST_OK && has_note)
        st = policy_verify(policy, input->note, &under, &err);
    if (st == ST_OK && has_receipt)
        st = receipt_parse(input->receipt, &receipt, &err);
    if (st == ST_OK && has_receipt)
        st = receipt_verify(&receipt, &input->leaf, policy, &under, &err);
    if (expect(input->item, st, &err) && (has_note || has_receipt))
        VECTOR_CHECK(input->item, under.witnessed == vector_flag(input->item, "witnessed"));
    policy_free(policy);
}

static void policies_checkpoints_and_receipts_get_their_answers_or_none(void **state)
{
    (void)state;
    static const char *const files[] = {"policies.json", "checkpoints.json", "receipts.json"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const json_t *cases = vectors_own(files[i]), *item;
        FOR_EACH_ITEM (item, cases) {
            struct note_case input = {.item = item, .policy = vector_text(item, "policy")};
            if (json_object_get(item, "note") != NULL)
                input.note = vector_text(item, "note");
            if (json_object_get(item, "receipt") != NULL) {
                input.receipt = vector_text(item, "receipt");
                input.leaf = vector_hash(item, "leaf");
            }
            fail_each_allocation(check_note_case, &input);
        }
    }
}

static void make_policy_from_key(void *key)
{
    struct policy *policy;
    struct error err;
    enum status st = policy_from_key(key, NULL, &policy, &err);
    assert_int_equal(st, allocation_failed() ? ST_IO : ST_OK);
    assert_true((policy != NULL) == (st == ST_OK));
    policy_free(policy);
}

static void a_policy_from_a_key_is_made_or_refused(void **state)
{
    (void)state;
    struct public_key key = *signer_public(named_signer("log.example"));
    assert_int_equal(fail_each_allocation(make_policy_from_key, &key), 2);
}

struct admin_chain {
    struct commit commits[64];
    size_t count;
};

/* A commit that is refused for lack of memory changes nothing, so it can be offered again. */
static void replay_admin(void *context)
{
    const struct admin_chain *chain = context;
    struct admission rules = {.origin = chain->commits[0].origin, .admin = admin_create()};
    struct error err;
    for (size_t i = 0; rules.admin != NULL && i < chain->count; i++) {
        size_t erased = admin_erased_count(rules.admin);
        enum status st = admission_admit(&rules, &chain->commits[i], i, NULL, &err);
        if (st == ST_IO && allocation_failed()) {
            assert_int_equal(admin_erased_count(rules.admin), erased);
            st = admission_admit(&rules, &chain->commits[i], i, NULL, &err);
        }
        REQUIRE_OK(st, err);
    }
    admin_free(rules.admin);
}

static void the_admin_chain_survives_a_failed_commit(void **state)
{
    (void)state;
    const json_t *cases = vectors_own("admission.json"), *item, *step;
    FOR_EACH_ITEM (item, cases) {
        struct admin_chain chain = {0};
        FOR_EACH_ITEM (step, vector_field(item, "steps")) {
            if (strcmp(vector_string(step, "result"), "ok") != 0)
                continue;
            VECTOR_CHECK(item, chain.count < COUNT_OF(chain.commits));
            chain.commits[chain.count] = vector_commit(step, "entry");
            chain.count += bytes_is(chain.commits[chain.count].run, ADMIN_RUN);
        }
        fail_each_allocation(replay_admin, &chain);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bundle_gets_its_verdict_or_none),
        cmocka_unit_test(a_runner_that_loses_a_job_passes_no_run),
        cmocka_unit_test(policies_checkpoints_and_receipts_get_their_answers_or_none),
        cmocka_unit_test(a_policy_from_a_key_is_made_or_refused),
        cmocka_unit_test(the_admin_chain_survives_a_failed_commit),
    };
    return sodium_init() < 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
