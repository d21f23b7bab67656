#include "core/commit.h"
#include "base/row.h"
#include "base/signer.h"
#include "core/admission.h"
#include "core/text.h"
#include "fuzz.h"

#include <sodium.h>

/* Signed again by another key of the same name, it may differ only in the key and the signature. */
static void check_encoding(const struct commit *commit)
{
    static const uint8_t seed[KEY_BYTES];
    struct hash parents[COMMIT_MAX_PARENTS], id;
    struct blob_ref blobs[COMMIT_MAX_BLOBS];
    struct buffer again = {0};
    struct signer *signer;
    struct error err;
    for (size_t i = 0; i < commit->parent_count; i++)
        parents[i] = commit_parent(commit, i);
    FUZZ_CHECK(commit_blobs(commit, blobs) == commit->blob_count);
    struct commit_draft draft = {
        commit->origin, commit->run,          commit->kind, commit->seq, commit->time_ms,
        parents,        commit->parent_count, commit->body, blobs,       commit->blob_count};
    FUZZ_CHECK(signer_create(commit->key_name, seed, &signer, &err) == ST_OK);
    FUZZ_CHECK(commit_sign(&draft, signer, &again, &id, &err) == ST_OK);
    FUZZ_CHECK(again.len == commit->entry.len);
    size_t key_at = (size_t)(commit->signer - commit->entry.ptr);
    for (size_t i = 0; i < again.len - SIGNATURE_BYTES; i++)
        FUZZ_CHECK(again.ptr[i] == commit->entry.ptr[i] || (i >= key_at && i < key_at + KEY_BYTES));
    signer_free(signer);
    buffer_free(&again);
}

static void check_row(const struct commit *commit)
{
    struct evidence evidence = evidence_read(commit, commit_begins_reported_run(commit));
    struct buffer row = {0};
    FUZZ_CHECK(!evidence.malformed || evidence.weight == EVIDENCE_FINDING);
    if (evidence.weight != EVIDENCE_NONE)
        row_append(&row, commit, &evidence, bytes_str(""));
    FUZZ_CHECK(utf8_valid(buffer_view(&row)));
    for (size_t i = 0; i < row.len; i++)
        FUZZ_CHECK(row.ptr[i] >= ' ');
    buffer_free(&row);
}

/* The input is a log. Signatures go unchecked, so that changed commits still reach admission. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct admission rules = {.origin = bytes_str("log.example"), .admin = admin_create()};
    struct bytes in = bytes_of(data, size);
    struct commit commit;
    struct error err;
    FUZZ_CHECK(sodium_init() >= 0 && rules.admin != NULL);
    for (uint64_t index = 0; commit_take(&in, &commit, &err) == ST_OK;) {
        const struct run_head *before = admin_head(rules.admin);
        check_encoding(&commit);
        check_row(&commit);
        if (admission_admit(&rules, &commit, index, NULL, &err) == ST_OK)
            index++;
        else
            FUZZ_CHECK(admin_head(rules.admin) == before);
    }
    admin_free(rules.admin);
    return 0;
}
