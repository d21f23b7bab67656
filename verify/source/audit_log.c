/* Over HTTP. Each entry is held against the hash tiles, and each tile against the root, before it
 * is used. With tree_only, only the standard routes are needed. */
#include "source/audit.h"

#include "source/remote.h"
#include "source/remote_blobs.h"

#include <inttypes.h>

static enum status read_blob(void *blobs, size_t i, const struct hash *hash, struct buffer *out,
                             struct error *err)
{
    struct bytes blob;
    enum status st = remote_blobs_get(blobs, i, hash, &blob, err);
    if (st != ST_OK)
        return st;
    buffer_clear(out);
    buffer_append(out, blob);
    return buffer_check(out, err);
}

static enum status choose_checkpoint(struct audit *audit, struct log_client *client,
                                     struct error *err)
{
    const struct policy *policy = audit->trust->policy;
    struct held_checkpoint *under = &audit->under;
    enum status st = remote_best_checkpoint(client, policy, &under->text, &under->verified, err);
    if (st != ST_OK || audit->tree_only || !policy_quorum_met(policy, 0))
        return st;
    st = remote_move_to_latest(client, policy, &under->text, &under->verified, err);
    if (st == ST_NOT_FOUND)
        return error_wrap(err, "this may be no Nightlog, and then it needs --tree-only");
    return st;
}

/* Otherwise a log could hide its newer entries by serving an old checkpoint. */
static void reach_since(struct audit *audit)
{
    const struct held_checkpoint *since = &audit->trust->since;
    if (audit->trust->has_since && !audit->tree_only && since->verified.witnessed &&
        since->verified.checkpoint.tree.size > audit->under.verified.checkpoint.tree.size) {
        audit->under.note = since->note;
        audit->under.verified = since->verified;
    }
}

static enum status check_entries(struct audit *audit, struct remote_blobs *blobs,
                                 struct tiles *tiles, const struct remote_entries *bundle,
                                 struct error *err)
{
    for (unsigned i = 0; i < bundle->count; i++) {
        struct hash signed_id, id = merkle_leaf_hash(bundle->entries[i]);
        if (tiles_leaf(tiles, bundle->first_index + i, &signed_id, err) != ST_OK)
            return error_status(err);
        if (!hash_equal(&id, &signed_id))
            return error_set(err, ST_INVALID, "entry %" PRIu64 " is not the one in the signed tree",
                             bundle->first_index + i);
        blobs->entries = &bundle->entries[i];
        blobs->entry_count = bundle->count - i;
        if (!audit->tree_only && replay_entry(&audit->replay, bundle->entries[i],
                                              (struct blob_store){read_blob, blobs}, err) != ST_OK)
            return error_status(err);
    }
    return ST_OK;
}

static enum status walk(struct audit *audit, struct log_client *client, struct error *err)
{
    const struct tree_head *tree = &audit->under.verified.checkpoint.tree;
    struct remote_entries bundle = {0};
    struct remote_blobs blobs = {.client = client};
    struct tiles *tiles;
    enum status st = tiles_open(remote_tiles(client), tree, &tiles, err);
    for (uint64_t index = 0; st == ST_OK && index < tree->size; index += bundle.count) {
        audit->progress(audit, (double)index / (double)tree->size);
        st = remote_entries(client, index, tree->size, &bundle, err);
        if (st == ST_OK)
            st = check_entries(audit, &blobs, tiles, &bundle, err);
    }
    buffer_free(&bundle.raw);
    remote_blobs_free(&blobs);
    tiles_close(tiles);
    return remote_promised(st, err);
}

enum status audit_log(struct audit *audit, const struct options *options, struct error *err)
{
    struct log_client *client;
    enum status st = log_client_open(options, &client, err);
    if (st == ST_OK)
        st = choose_checkpoint(audit, client, err);
    if (st == ST_OK)
        st = audit_since(audit, remote_tiles(client), err);
    if (st == ST_OK) {
        reach_since(audit);
        st = audit_begin(audit, audit->under.verified.checkpoint.origin, err);
    }
    if (st == ST_OK)
        st = walk(audit, client, err);
    log_client_close(client);
    return st;
}
