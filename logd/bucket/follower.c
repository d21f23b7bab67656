/* Following the head, and noticing that its writer has fallen silent. */
#include "base/clock.h"
#include "base/signer.h"
#include "bucket/internal.h"
#include "core/checkpoint.h"

#include <inttypes.h>
#include <string.h>

#define POLL_MS 250
#define MAX_RELOADS 20

static bool shares_key(const struct log_config *config, const struct head *head)
{
    struct hash own[HEAD_MAX_KEYS];
    bool found = false;
    bucket_name_keys(config, own);
    for (size_t i = 0; i < HEAD_MAX_KEYS; i++)
        found |= hash_equal(&own[i], &head->keys[0]) || hash_equal(&own[i], &head->keys[1]);
    return found;
}

enum status follower_read_head(struct bucket *bucket, struct error *err)
{
    const char *name = bucket->address->name;
    struct head head;
    struct etag etag;
    bucket->asked_ms = clock_steady_ms();
    enum status st = head_get(bucket->s3, &head, &etag, err);
    if (st == ST_NOT_FOUND)
        st = error_set(err, ST_INVALID,
                       "there is no log in %s; \"init --store\" or \"move --to\" puts one there",
                       name);
    if (st == ST_OK && !shares_key(bucket->config, &head))
        st = error_set(err, ST_DENIED, "the log in %s does not have the key %s", name,
                       vkey_text(signer_public(bucket->config->signers[0])).text);
    if (st != ST_OK) {
        head_free(&head);
        return st;
    }
    if (strcmp(etag.text, bucket->etag.text) != 0)
        bucket->unchanged_since_ms = clock_steady_ms();
    head_free(&bucket->head);
    bucket->head = head;
    bucket->etag = etag;
    return ST_OK;
}

static enum status adopt(void *log, const struct group *group, struct bytes pack, struct error *err)
{
    return log_adopt(log, group, pack, err);
}

static enum status fetch(struct bucket *bucket, struct log *log, const struct buffer *parts,
                         uint64_t begin, struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < parts_count(parts); i++) {
        struct part_ref ref = parts_at(parts, i);
        struct part_visitor visitor = {NULL, adopt, log, log_latest(log, NULL)};
        if (ref.tree.size > visitor.from)
            st = part_get(bucket->s3, begin, &ref, &visitor, err);
        begin = ref.tree.size;
    }
    return st;
}

static enum status reach_head(struct bucket *bucket, struct log *log, struct error *err)
{
    const struct head *head = &bucket->head;
    struct buffer full = {0};
    enum status st = ST_OK;
    if (log_latest(log, NULL) < head->catalog.tree.size)
        st = catalog_get(bucket->s3, head, &full, err);
    if (st == ST_OK)
        st = fetch(bucket, log, &full, 0, err);
    if (st == ST_OK)
        st = fetch(bucket, log, &head->parts, head->catalog.tree.size, err);
    buffer_free(&full);
    struct tree_head ours = log_tree(log), theirs = head_tree(head);
    if (st == ST_OK && (ours.size != theirs.size || !hash_equal(&ours.root, &theirs.root)))
        return error_set(err, ST_INVALID,
                         "%s was rolled back or holds another log: its %" PRIu64
                         " commits do not extend the %" PRIu64 " in %s",
                         bucket->address->name, theirs.size, ours.size,
                         bucket->config->store.folder);
    return st;
}

/* The collector checks the note, and serves it, once it finds it in the folder. */
static void keep_witnessed(struct bucket *bucket)
{
    const struct store_config *store = &bucket->config->store;
    struct bytes note = buffer_view(&bucket->head.witnessed);
    struct checkpoint checkpoint;
    struct error ignored;
    if (checkpoint_parse(note, &checkpoint, &ignored) == ST_OK &&
        checkpoint.tree.size > bucket->kept_witnessed_size &&
        file_replace(store->io, path_join(store->folder, FOLDER_WITNESSED).text, note, 0600,
                     &ignored) == ST_OK)
        bucket->kept_witnessed_size = checkpoint.tree.size;
}

enum status bucket_catch_up(struct bucket *bucket, struct log *log, struct error *err)
{
    enum status st = ST_NOT_FOUND;
    /* A part that is gone was merged, and a newer head names its successor. */
    for (int tries = 0; st == ST_NOT_FOUND && tries < MAX_RELOADS; tries++) {
        uint64_t beat = bucket->head.beat;
        st = follower_read_head(bucket, err);
        if (st == ST_OK)
            st = reach_head(bucket, log, err);
        if (tries > 0 && bucket->head.beat == beat)
            break;
    }
    atomic_store(&bucket->failing, st != ST_OK);
    if (st == ST_OK) {
        atomic_store(&bucket->current_at_ms, bucket->asked_ms);
        keep_witnessed(bucket);
    }
    return st;
}

bool follower_may_claim(const struct bucket *bucket)
{
    const struct head *head = &bucket->head;
    return !head->moved && bucket->asked_ms >= bucket->no_claim_until_ms &&
           (head->writer[0] == '\0' || strcmp(head->writer, bucket->id) == 0 ||
            bucket->asked_ms >= bucket->unchanged_since_ms + head->lease_ms);
}

void follower_maintain(struct bucket *bucket, struct log *log)
{
    uint64_t heartbeat_ms = bucket->lease_ms / HEARTBEATS_PER_LEASE;
    struct error err;
    if (!atomic_exchange(&bucket->wanted, false) &&
        clock_steady_ms() - bucket->asked_ms < (heartbeat_ms < POLL_MS ? heartbeat_ms : POLL_MS))
        return;
    if (bucket_catch_up(bucket, log, &err) != ST_OK)
        bucket_stand_by(bucket, err.message);
    else if (bucket->head.moved)
        bucket_stand_by(bucket, "the log has moved out of the bucket");
    else if (follower_may_claim(bucket))
        (void)!writer_claim(bucket, &err);
    else if (bucket->asked_ms >= bucket->no_claim_until_ms)
        bucket_stand_by(bucket, "another one does");
}
