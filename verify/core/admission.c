#include "core/admission.h"

#include <inttypes.h>
#include <string.h>

static enum status check_writer(const struct admin *admin, const struct commit *commit,
                                uint64_t index, struct error *err)
{
    const struct admin_grant *grant = admin_grant(admin, commit->signer);
    if (grant == NULL || grant->granted_at >= index) {
        struct public_key key = commit_signer(commit);
        return error_set(err, ST_DENIED, "the key %s is not granted", vkey_text(&key).text);
    }
    if (grant->revoked_at <= index)
        return error_set(err, ST_DENIED, "the key %s was revoked at index %" PRIu64,
                         vkey_text(&grant->key).text, grant->revoked_at);
    if (!bytes_is(commit->key_name, grant->key.name))
        return error_set(err, ST_DENIED, "the key is granted under the name \"%s\", not \"%.*s\"",
                         grant->key.name, BYTES_ARG(commit->key_name));
    return ST_OK;
}

static enum status check_chain(const struct commit *commit, const struct run_head *head,
                               struct error *err)
{
    uint64_t next = head != NULL ? head->seq + 1 : 0;
    if (head != NULL && head->sealed)
        return error_set(err, ST_CONFLICT, "the run \"%.*s\" is sealed", BYTES_ARG(commit->run));
    if (commit->seq != next)
        return error_set(err, ST_CONFLICT,
                         "the next commit of the run \"%.*s\" has seq %" PRIu64 ", not %" PRIu64,
                         BYTES_ARG(commit->run), next, commit->seq);
    if (head == NULL)
        return ST_OK;
    struct hash parent = commit->parent_count > 0 ? commit_parent(commit, 0) : commit->id;
    if (!hash_equal(&parent, &head->id))
        return error_set(err, ST_CONFLICT,
                         "the first parent of seq %" PRIu64 " of the run \"%.*s\" is not the "
                         "commit before it, sha256:%s",
                         next, BYTES_ARG(commit->run), hash_hex(&head->id).text);
    return ST_OK;
}

static enum status check_other_parents(const struct admission *rules, const struct commit *commit,
                                       struct error *err)
{
    for (size_t i = commit->seq > 0; rules->find_commit != NULL && i < commit->parent_count; i++) {
        struct hash parent = commit_parent(commit, i);
        enum status st = rules->find_commit(rules->context, &parent, err);
        if (st == ST_NOT_FOUND)
            return error_set(err, ST_MALFORMED,
                             "the parent sha256:%s is not an earlier commit of the log",
                             hash_hex(&parent).text);
        if (st != ST_OK)
            return st;
    }
    return ST_OK;
}

enum status admission_admit(const struct admission *rules, const struct commit *commit,
                            uint64_t index, const struct run_head *head, struct error *err)
{
    bool is_admin = bytes_is(commit->run, ADMIN_RUN);
    if (!bytes_equal(commit->origin, rules->origin))
        return error_set(err, ST_DENIED, "the commit is for the origin \"%.*s\", not \"%.*s\"",
                         BYTES_ARG(commit->origin), BYTES_ARG(rules->origin));
    if (bytes_is(commit->run, "latest"))
        return error_set(err, ST_MALFORMED, "no run may be named \"latest\"");
    enum status st = is_admin ? admin_check_signer(rules->admin, commit, err)
                              : check_writer(rules->admin, commit, index, err);
    if (st != ST_OK)
        return st;
    if (is_admin)
        head = admin_head(rules->admin);
    else if (head != NULL && memcmp(head->signer, commit->signer, KEY_BYTES) != 0)
        return error_set(err, ST_DENIED, "the run \"%.*s\" belongs to another key",
                         BYTES_ARG(commit->run));
    st = check_chain(commit, head, err);
    if (st == ST_OK)
        st = check_other_parents(rules, commit, err);
    return st == ST_OK && is_admin ? admin_apply(rules->admin, commit, index, err) : st;
}

struct run_head admission_head_after(const struct commit *commit)
{
    struct run_head head = {commit->seq, commit->id, {0}, bytes_is(commit->kind, KIND_SEAL)};
    memcpy(head.signer, commit->signer, KEY_BYTES);
    return head;
}
