#include "core/admin.h"

#include "core/dcbor.h"
#include "core/table.h"

#include <stdlib.h>
#include <string.h>

/* One commit of the chain, with what it takes to undo it. */
struct link {
    struct link *previous;
    uint64_t index;
    struct run_head head;
    struct public_key root; /* In force after it. */
    size_t grants_before, roots_before, erased_before;
    bool revokes;
    struct hash revoked;
    struct admin_erasure erasure;
    uint8_t reason[];
};

struct admin {
    struct link *last;
    struct public_key genesis;
    struct table grants; /* key => struct admin_grant */
    struct table roots;  /* Every key that is or was root. */
    struct table erased; /* blob => const struct admin_erasure * */
};

static struct hash key_of(const uint8_t key[KEY_BYTES])
{
    struct hash out;
    memcpy(out.bytes, key, KEY_BYTES);
    return out;
}

struct admin *admin_create(void)
{
    struct admin *admin = calloc(1, sizeof *admin);
    if (admin != NULL) {
        admin->grants.value_size = sizeof(struct admin_grant);
        admin->erased.value_size = sizeof(const struct admin_erasure *);
    }
    return admin;
}

static void undo(struct admin *admin, struct link *link)
{
    struct admin_grant *grant = link->revokes ? table_find(&admin->grants, &link->revoked) : NULL;
    if (grant != NULL)
        grant->revoked_at = INDEX_NEVER;
    table_truncate(&admin->grants, link->grants_before);
    table_truncate(&admin->roots, link->roots_before);
    table_truncate(&admin->erased, link->erased_before);
    admin->last = link->previous;
    free(link);
}

void admin_rewind(struct admin *admin, uint64_t size)
{
    while (admin->last != NULL && admin->last->index >= size)
        undo(admin, admin->last);
}

void admin_free(struct admin *admin)
{
    if (admin == NULL)
        return;
    admin_rewind(admin, 0);
    table_free(&admin->grants);
    table_free(&admin->roots);
    table_free(&admin->erased);
    free(admin);
}

static bool has_fields(struct bytes body, uint64_t count)
{
    struct dcbor_cursor cursor;
    return dcbor_open(body, DCBOR_MAP, &cursor) && cursor.left == count;
}

static enum status read_key(const struct commit *commit, const char *field, struct public_key *out,
                            struct error *err)
{
    struct bytes vkey;
    if (!has_fields(commit->body, 1) || !dcbor_get_text(commit->body, field, &vkey))
        return error_set(err, ST_MALFORMED, "its body must be exactly {\"%s\": vkey}", field);
    return vkey_parse(vkey, KEY_ED25519, out, err);
}

static enum status refuse_key(const struct public_key *key, const char *why, struct error *err)
{
    return error_set(err, ST_DENIED, "the key %s %s", vkey_text(key).text, why);
}

static enum status apply_root(struct admin *admin, const struct commit *commit, struct link *link,
                              struct error *err)
{
    enum status st = read_key(commit, ADMIN_FIELD_ROOT, &link->root, err);
    if (st != ST_OK)
        return st;
    struct hash key = key_of(link->root.bytes);
    if (table_find(&admin->grants, &key) != NULL)
        return refuse_key(&link->root, "is or was a writer, so it cannot be root", err);
    return table_put(&admin->roots, &key) != NULL ? ST_OK : error_no_memory(err);
}

static enum status apply_grant(struct admin *admin, const struct commit *commit, struct link *link,
                               struct error *err)
{
    struct public_key granted;
    enum status st = read_key(commit, ADMIN_FIELD_KEY, &granted, err);
    if (st != ST_OK)
        return st;
    struct hash key = key_of(granted.bytes);
    struct admin_grant *grant = table_find(&admin->grants, &key);
    if (table_find(&admin->roots, &key) != NULL)
        return refuse_key(&granted, "is or was root, so it cannot be a writer", err);
    if (grant != NULL)
        return refuse_key(&grant->key,
                          grant->revoked_at == INDEX_NEVER ? "is already granted"
                                                           : "was revoked, which is for good",
                          err);
    grant = table_put(&admin->grants, &key);
    if (grant == NULL)
        return error_no_memory(err);
    *grant = (struct admin_grant){granted, link->index, INDEX_NEVER};
    return ST_OK;
}

static enum status apply_revoke(struct admin *admin, const struct commit *commit, struct link *link,
                                struct error *err)
{
    struct public_key revoked;
    enum status st = read_key(commit, ADMIN_FIELD_KEY, &revoked, err);
    if (st != ST_OK)
        return st;
    link->revoked = key_of(revoked.bytes);
    struct admin_grant *grant = table_find(&admin->grants, &link->revoked);
    if (grant == NULL || grant->revoked_at != INDEX_NEVER)
        return refuse_key(&revoked, grant == NULL ? "was never granted" : "is already revoked",
                          err);
    grant->revoked_at = link->index;
    link->revokes = true;
    return ST_OK;
}

static enum status apply_erase(struct admin *admin, const struct commit *commit, struct link *link,
                               struct error *err)
{
    struct bytes list, value, reason;
    struct dcbor_cursor cursor;
    if (!has_fields(commit->body, 2) || !dcbor_get_text(commit->body, FIELD_REASON, &reason) ||
        !dcbor_find(commit->body, ADMIN_FIELD_BLOBS, &list) ||
        !dcbor_open(list, DCBOR_ARRAY, &cursor) || cursor.left == 0)
        return error_set(err, ST_MALFORMED,
                         "its body must be exactly {\"blobs\": [+ hash], \"reason\": text}");
    link->erasure = (struct admin_erasure){link->index, commit->id, commit->time_ms,
                                           bytes_of(link->reason, link->erasure.reason.len)};
    if (!bytes_take_copy(&reason, link->erasure.reason.len, link->reason))
        abort(); /* The link was sized for this reason. */
    while (dcbor_next(&cursor, NULL, &value)) {
        struct dcbor_item item;
        if (!dcbor_as(value, DCBOR_BYTES, &item) || item.string.len != HASH_BYTES)
            return error_set(err, ST_MALFORMED, "a blob's hash is a byte string of 32 bytes");
        struct hash blob = key_of(item.string.ptr);
        const struct admin_erasure **erasure = table_put(&admin->erased, &blob);
        if (erasure == NULL)
            return error_no_memory(err);
        if (*erasure == NULL)
            *erasure = &link->erasure;
    }
    return ST_OK;
}

static enum status check_signer(const struct commit *commit, const struct public_key *root,
                                struct error *err)
{
    if (memcmp(commit->signer, root->bytes, KEY_BYTES) == 0 &&
        bytes_is(commit->key_name, root->name))
        return ST_OK;
    return error_set(err, ST_DENIED, "it is not signed by the root key %s", vkey_text(root).text);
}

static enum status apply_kind(struct admin *admin, const struct commit *commit, struct link *link,
                              struct error *err)
{
    bool is_genesis = bytes_is(commit->kind, ADMIN_KIND_GENESIS);
    if (commit->blob_count > 0)
        return error_set(err, ST_MALFORMED, "it may have no blobs");
    if (is_genesis != (link->index == 0) || is_genesis != (link->previous == NULL))
        return error_set(err, ST_MALFORMED, "entry 0 of a log, and only that, is a genesis");
    if (is_genesis) {
        enum status st = apply_root(admin, commit, link, err);
        admin->genesis = link->root;
        return st == ST_OK ? check_signer(commit, &link->root, err) : st;
    }
    if (bytes_is(commit->kind, ADMIN_KIND_GRANT))
        return apply_grant(admin, commit, link, err);
    if (bytes_is(commit->kind, ADMIN_KIND_REVOKE))
        return apply_revoke(admin, commit, link, err);
    if (bytes_is(commit->kind, ADMIN_KIND_ERASE))
        return apply_erase(admin, commit, link, err);
    if (bytes_is(commit->kind, ADMIN_KIND_ROOT))
        return apply_root(admin, commit, link, err);
    return error_set(err, ST_MALFORMED, "the kinds are genesis, grant, revoke, erase and root");
}

enum status admin_check_signer(const struct admin *admin, const struct commit *commit,
                               struct error *err)
{
    if (admin->last != NULL && check_signer(commit, &admin->last->root, err) != ST_OK)
        return error_wrap(err, "admin %.*s", BYTES_ARG(commit->kind));
    return ST_OK;
}

enum status admin_apply(struct admin *admin, const struct commit *commit, uint64_t index,
                        struct error *err)
{
    if (admin->last != NULL && index <= admin->last->index)
        return error_set(err, ST_MALFORMED, "admin: a commit lies before the one that it follows");
    if (admin_check_signer(admin, commit, err) != ST_OK)
        return error_status(err);
    struct bytes reason = {0};
    dcbor_get_text(commit->body, FIELD_REASON, &reason);
    struct link *link = calloc(1, sizeof *link + reason.len);
    if (link == NULL)
        return error_no_memory(err);
    link->previous = admin->last;
    link->index = index;
    link->head = (struct run_head){.seq = commit->seq, .id = commit->id};
    memcpy(link->head.signer, commit->signer, KEY_BYTES);
    if (admin->last != NULL)
        link->root = admin->last->root;
    link->grants_before = admin->grants.count;
    link->roots_before = admin->roots.count;
    link->erased_before = admin->erased.count;
    link->erasure.reason.len = reason.len;
    admin->last = link;
    if (apply_kind(admin, commit, link, err) == ST_OK)
        return ST_OK;
    undo(admin, link);
    return error_wrap(err, "admin %.*s", BYTES_ARG(commit->kind));
}

const struct run_head *admin_head(const struct admin *admin)
{
    return admin->last != NULL ? &admin->last->head : NULL;
}

const struct public_key *admin_genesis_key(const struct admin *admin)
{
    return admin->last != NULL ? &admin->genesis : NULL;
}

const struct public_key *admin_root_key(const struct admin *admin)
{
    return admin->last != NULL ? &admin->last->root : NULL;
}

const struct admin_grant *admin_grant(const struct admin *admin, const uint8_t key[KEY_BYTES])
{
    struct hash wanted = key_of(key);
    return table_find(&admin->grants, &wanted);
}

const struct admin_erasure *admin_erasure(const struct admin *admin, const struct hash *blob)
{
    const struct admin_erasure **erasure = table_find(&admin->erased, blob);
    return erasure != NULL ? *erasure : NULL;
}

bool admin_was_ever_root(const struct admin *admin, const uint8_t key[KEY_BYTES])
{
    struct hash wanted = key_of(key);
    return table_find(&admin->roots, &wanted) != NULL;
}

const struct hash *admin_erased_at(const struct admin *admin, size_t i)
{
    return i < admin->erased.count ? table_key_at(&admin->erased, i) : NULL;
}

size_t admin_erased_count(const struct admin *admin)
{
    return admin->erased.count;
}
