#include "commands/cache.h"

#include "base/keyfile.h"
#include "base/signer.h"
#include "bucket/objects.h"
#include "bucket/upload.h"
#include "commands/folder.h"
#include "witness/rollback.h"

#include <errno.h>
#include <sodium.h>

#define FOLDER_CACHE_OF "cache-of"
#define FOLDER_MOVING "moving"
#define FOLDER_UPLOADING "uploading" /* The bucket has not yet been seen to hold this log. */
#define MARK_MAX_BYTES 4096

/* The folders that are deleted when a cache starts again from nothing. */
static const char *const copies[] = {FOLDER_SEGMENTS, FOLDER_BLOBS, FOLDER_INDEX};

const struct option_spec cache_options[] = {
    {"endpoint", "URL", "the S3 service (default: AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, or AWS)",
     OPTION_LASTING},
    {0},
};

static bool cache_is_marked(const char *folder)
{
    return path_exists(path_join(folder, FOLDER_CACHE_OF).text);
}

static enum status check_unused(const char *folder, const struct address *store, struct error *err)
{
    if (path_exists(path_join(folder, FOLDER_SEGMENTS).text))
        return error_set(err, ST_USAGE,
                         "%s holds a log of its own; \"move --to %s\" puts it in the bucket",
                         folder, store->name);
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        if (path_exists(path_join(folder, copies[i]).text))
            return error_set(err, ST_USAGE, "%s is not a cache, and already holds \"%s\"", folder,
                             copies[i]);
    }
    return ST_OK;
}

enum status cache_check(const char *folder, const struct address *store, struct error *err)
{
    struct buffer text = {0};
    if (!cache_is_marked(folder))
        return store == NULL ? ST_OK : check_unused(folder, store, err);
    enum status st = file_read(path_join(folder, FOLDER_CACHE_OF).text, MARK_MAX_BYTES, &text, err);
    struct bytes name = bytes_trim(buffer_view(&text));
    if (st == ST_OK && (store == NULL || !bytes_is(name, store->name)))
        st = error_set(err, ST_USAGE, "%s is only a cache: serve it with --store %.*s", folder,
                       BYTES_ARG(name));
    buffer_free(&text);
    return st;
}

static enum status mark(const char *folder, const struct address *store, struct error *err)
{
    if (cache_is_marked(folder))
        return ST_OK;
    return file_create(&io_system, path_join(folder, FOLDER_CACHE_OF).text,
                       bytes_str(path_format("%s\n", store->name).text), 0600, err);
}

static enum status remove_mark(const char *folder, const char *name, struct error *err)
{
    struct path path = path_join(folder, name);
    if (!path_exists(path.text))
        return ST_OK;
    int code = io_system.remove(NULL, path.text);
    if (code == 0)
        code = io_system.sync_folder(NULL, folder);
    return code == 0 ? ST_OK : error_system(err, code, "remove %s", path.text);
}

enum status cache_prepare(const char *folder, const char *key_file, struct error *err)
{
    struct path path = path_join(folder, FOLDER_KEY);
    struct signer *given = NULL, *kept = NULL;
    if (key_file == NULL)
        return path_exists(path.text)
                   ? ST_OK
                   : error_set(err, ST_USAGE, "there is no %s; --key FILE names the log's key",
                               path.text);
    enum status st = keyfile_load(key_file, &given, err);
    if (st == ST_OK)
        st = folder_make(&io_system, folder, 0700, err);
    if (st == ST_OK)
        st = path_exists(path.text) ? keyfile_load(path.text, &kept, err)
                                    : keyfile_save(&io_system, path.text, given, err);
    if (st == ST_OK && kept != NULL && !key_same(signer_public(kept), signer_public(given)))
        st = error_set(err, ST_USAGE, "--key %s is not the key in %s", key_file, path.text);
    signer_free(given);
    signer_free(kept);
    return st;
}

static enum status resume(const struct log_config *config, struct log **out, struct error *err)
{
    if (log_open(config, out, err) != ST_OK)
        return error_status(err);
    rollback_check_folder(*out, config);
    return log_resume(*out, err);
}

static enum status begin_anew(const struct log_config *config, struct log **out, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        struct path path = path_join(config->store.folder, copies[i]);
        if (!folder_remove(path.text))
            return error_system(err, errno, "remove %s", path.text);
    }
    if (log_create(config, out, err) != ST_OK)
        return error_status(err);
    rollback_check_folder(*out, config);
    return ST_OK;
}

enum status cache_open(const struct address *store, struct log_config *config, uint64_t lease_ms,
                       struct bucket **bucket, struct log **log, struct error *err)
{
    const char *folder = config->store.folder;
    if (cache_check(folder, store, err) != ST_OK ||
        bucket_open(store, config, lease_ms, bucket, err) != ST_OK ||
        remove_mark(folder, FOLDER_UPLOADING, err) != ST_OK || mark(folder, store, err) != ST_OK ||
        bucket_fetch_policy(*bucket, err) != ST_OK)
        return error_status(err);
    return path_exists(path_join(folder, FOLDER_HEAD).text) ? resume(config, log, err)
                                                            : begin_anew(config, log, err);
}

/* Probes the store, and sets the tree of its log, which is of size 0 if it has none. */
static enum status look(const struct address *store, struct s3 **s3, struct tree_head *tree,
                        struct error *err)
{
    struct head head;
    *tree = (struct tree_head){0};
    if (s3_open(store, NULL, NULL, s3, err) != ST_OK || s3_probe(*s3, err) != ST_OK)
        return error_status(err);
    enum status st = head_get(*s3, &head, NULL, err);
    if (st == ST_OK && head.moved)
        st = error_set(err, ST_CONFLICT, "%s holds a log that has moved out; use a new prefix",
                       store->name);
    if (st == ST_OK)
        *tree = head_tree(&head);
    head_free(&head);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

static enum status refuse_taken(const struct address *store, struct error *err)
{
    return error_set(err, ST_CONFLICT, "%s already holds a log", store->name);
}

enum status cache_check_store_empty(const struct address *store, struct error *err)
{
    struct s3 *s3;
    struct tree_head tree;
    enum status st = look(store, &s3, &tree, err);
    s3_close(s3);
    return st == ST_OK && tree.size > 0 ? refuse_taken(store, err) : st;
}

/* Mark the folder as a cache before the bucket gets its head, so that there is never a time when
 * both take appends. Once the bucket has had the log, others may have appended to it, and uploading
 * a cache again could fork it. */
static enum status hand_over(struct s3 *s3, const struct address *store, struct log *log,
                             const struct log_config *config, struct error *err)
{
    const char *folder = config->store.folder;
    struct path uploading = path_join(folder, FOLDER_UPLOADING);
    struct head head;
    struct etag none = {""};
    if (cache_is_marked(folder) && !path_exists(uploading.text))
        return error_set(err, ST_CONFLICT,
                         "the log is no longer in %s, and %s is only a cache, which may be behind",
                         store->name, folder);
    enum status st = upload_log(s3, log, config, &head, err);
    if (st == ST_OK && !path_exists(uploading.text))
        st = file_create(&io_system, uploading.text, bytes_str(""), 0600, err);
    if (st == ST_OK)
        st = mark(folder, store, err);
    if (st == ST_OK)
        st = head_swap(s3, &head, &none, err);
    head_free(&head);
    return st;
}

enum status cache_move_to(const struct address *store, const struct log_config *config,
                          struct error *err)
{
    const char *folder = config->store.folder;
    bool is_cache = cache_is_marked(folder);
    struct s3 *s3 = NULL;
    struct log *log = NULL;
    struct tree_head theirs;
    enum status st = is_cache ? cache_check(folder, store, err) : ST_OK;
    if (st == ST_OK)
        st = look(store, &s3, &theirs, err);
    if (st == ST_OK)
        st = resume(config, &log, err);
    if (st == ST_OK)
        st = log_check_running(log, err);
    if (st == ST_OK)
        st = log_flush(log, err);
    if (st == ST_OK) {
        struct tree_head ours = log_tree(log);
        if (theirs.size == 0)
            st = hand_over(s3, store, log, config, err);
        else if (!is_cache || theirs.size != ours.size || !hash_equal(&theirs.root, &ours.root))
            st = refuse_taken(store, err);
    }
    log_close(log);
    s3_close(s3);
    return st == ST_OK ? remove_mark(folder, FOLDER_UPLOADING, err) : st;
}

/* The move's ID is saved in the folder before the bucket is retired. A move that was cut short can
 * then tell that it was the one that retired the bucket. */
static enum status name_move(const char *folder, char id[HEAD_ID_BYTES], struct error *err)
{
    struct path path = path_join(folder, FOLDER_MOVING);
    struct buffer text = {0};
    struct hash random;
    randombytes_buf(random.bytes, sizeof random.bytes);
    enum status st = ST_OK;
    if (!path_exists(path.text))
        st = file_create(&io_system, path.text, bytes_of(hash_hex(&random).text, HEAD_ID_BYTES - 1),
                         0600, err);
    if (st == ST_OK)
        st = file_read(path.text, MARK_MAX_BYTES, &text, err);
    if (st == ST_OK && (text.len == 0 || !bytes_to_string(buffer_view(&text), id, HEAD_ID_BYTES)))
        st = error_set(err, ST_INVALID, "%s is damaged", path.text);
    buffer_free(&text);
    return st;
}

enum status cache_move_from(const struct address *store, struct log_config *config,
                            struct error *err)
{
    struct bucket *bucket = NULL;
    struct log *log = NULL;
    char id[HEAD_ID_BYTES];
    enum status st = cache_open(store, config, BUCKET_LEASE_MS, &bucket, &log, err);
    if (st == ST_OK)
        st = log_check_running(log, err);
    if (st == ST_OK)
        st = name_move(config->store.folder, id, err);
    if (st == ST_OK)
        st = bucket_retire(bucket, log, id, err);
    if (st == ST_OK)
        st = log_flush(log, err);
    bucket_close(bucket);
    log_close(log);
    config->shared = NULL;
    if (st == ST_OK)
        st = remove_mark(config->store.folder, FOLDER_CACHE_OF, err);
    return st == ST_OK ? remove_mark(config->store.folder, FOLDER_MOVING, err) : st;
}
