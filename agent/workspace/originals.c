#include "workspace/originals.h"

#include "base/beneath.h"
#include "base/clock.h"
#include "base/files.h"
#include "source/git_repository.h"
#include "workspace/git.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zstd.h>

#define PIECE_BYTES 32768
#define NO_BLOCK UINT64_MAX
#define GIT_SECONDS 30 /* That one git may compute, and that failed reads may take in all. */

struct originals {
    int data_fd;
    uint64_t block_number; /* Of the compressed block that was last read. */
    uint8_t block[SNAPSHOT_BLOCK_BYTES], packed[SNAPSHOT_BLOCK_BYTES];
    /* Where a blob is looked for, in this order. A step can write to the files of the second, by
     * their names in the copy, so git reads those only if it must. */
    struct repository {
        struct path folder;
        struct git_repository *git;
        bool is_gone;
        uint64_t wasted_ms;
    } repositories[2];
};

size_t origin_id_bytes(enum origin_kind kind)
{
    return kind == ORIGIN_DATA ? 0 : kind == ORIGIN_BLOB_SHA1 ? GIT_SHA1_BYTES : HASH_BYTES;
}

/* NULL on failure. */
static EVP_MD_CTX *begin_id(enum origin_kind kind, uint64_t size)
{
    char header[32];
    int len = kind == ORIGIN_HASH ? 0 : snprintf(header, sizeof header, "blob %" PRIu64, size) + 1;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (context != NULL &&
        EVP_DigestInit(context, kind == ORIGIN_BLOB_SHA1 ? EVP_sha1() : EVP_sha256()) &&
        EVP_DigestUpdate(context, header, (size_t)len))
        return context;
    EVP_MD_CTX_free(context);
    return NULL;
}

bool origin_of_file(enum origin_kind kind, int fd, uint64_t size, struct origin *out)
{
    uint8_t piece[PIECE_BYTES];
    EVP_MD_CTX *context = begin_id(kind, size);
    bool ok = context != NULL;
    for (uint64_t at = 0; ok && at < size; at += sizeof piece) {
        size_t wanted = MIN(sizeof piece, size - at), got = 0;
        ok = io_read_at(fd, piece, wanted, at, &got) == 0 && got == wanted &&
             EVP_DigestUpdate(context, piece, got);
    }
    *out = (struct origin){.kind = kind};
    ok = ok && EVP_DigestFinal(context, out->id.bytes, NULL);
    EVP_MD_CTX_free(context);
    return ok;
}

bool origin_matches_file(const struct origin *origin, int fd, uint64_t size)
{
    struct origin found;
    return origin_of_file(origin->kind, fd, size, &found) && hash_equal(&found.id, &origin->id);
}

bool origin_matches(const struct origin *origin, struct bytes content)
{
    struct hash id = {0};
    EVP_MD_CTX *context = begin_id(origin->kind, content.len);
    bool same = context != NULL && EVP_DigestUpdate(context, content.ptr, content.len) &&
                EVP_DigestFinal(context, id.bytes, NULL) && hash_equal(&id, &origin->id);
    EVP_MD_CTX_free(context);
    return same;
}

enum status originals_open(struct snapshot *snapshot, const char *run_folder, struct error *err)
{
    struct originals *originals = snapshot->originals = calloc(1, sizeof *originals);
    if (originals == NULL)
        return error_no_memory(err);
    originals->block_number = NO_BLOCK;
    originals->repositories[0].folder = path_format("%s", buffer_str(&snapshot->source));
    originals->repositories[1].folder = path_join(run_folder, SNAPSHOT_OBJECTS_FOLDER);
    struct path path = path_join(run_folder, SNAPSHOT_DATA_FILE);
    originals->data_fd = open(path.text, O_RDONLY | O_CLOEXEC);
    return originals->data_fd >= 0 ? ST_OK : error_system(err, errno, "open %s", path.text);
}

void originals_close(struct originals *originals)
{
    if (originals == NULL)
        return;
    io_close(&originals->data_fd);
    for (size_t i = 0; i < COUNT_OF(originals->repositories); i++)
        git_repository_close(originals->repositories[i].git);
    free(originals);
}

static enum status read_stored(int fd, uint64_t offset, size_t len, uint8_t *out, struct error *err)
{
    size_t got = 0;
    int code = io_read_at(fd, out, len, offset, &got);
    if (code != 0)
        return error_system(err, code, "read " SNAPSHOT_DATA_FILE);
    return got == len ? ST_OK : error_set(err, ST_MALFORMED, SNAPSHOT_DATA_FILE " is cut short");
}

static enum status unpack_block(const struct snapshot *snapshot, uint64_t number, struct error *err)
{
    struct originals *originals = snapshot->originals;
    uint64_t start = number * SNAPSHOT_BLOCK_BYTES;
    if (originals->block_number == number)
        return ST_OK;
    originals->block_number = NO_BLOCK;
    size_t len = snapshot->packed_sizes[number];
    if (read_stored(originals->data_fd, start, len, originals->packed, err) != ST_OK)
        return error_status(err);
    if (ZSTD_decompress(originals->block, sizeof originals->block, originals->packed, len) !=
        MIN(sizeof originals->block, snapshot->offsets[snapshot->tree.count] - start))
        return error_set(err, ST_MALFORMED, SNAPSHOT_DATA_FILE " is damaged");
    originals->block_number = number;
    return ST_OK;
}

static enum status read_data(const struct snapshot *snapshot, uint64_t offset, size_t len,
                             uint8_t *out, struct error *err)
{
    enum status st = ST_OK;
    for (size_t done = 0, part; st == ST_OK && done < len; done += part) {
        uint64_t number = (offset + done) / SNAPSHOT_BLOCK_BYTES;
        size_t within = (offset + done) % SNAPSHOT_BLOCK_BYTES;
        part = MIN(len - done, SNAPSHOT_BLOCK_BYTES - within);
        if (snapshot->packed_sizes[number] == 0)
            st = read_stored(snapshot->originals->data_fd, offset + done, part, out + done, err);
        else if ((st = unpack_block(snapshot, number, err)) == ST_OK)
            memcpy(out + done, snapshot->originals->block + within, part);
    }
    return st;
}

/* Usually the user has not touched the file, and then no git need start. */
static bool read_users_file(const struct snapshot *snapshot, const struct tree_entry *entry,
                            const struct origin *origin, uint8_t *out)
{
    struct stat info;
    size_t got = 0;
    int top =
        open(snapshot->originals->repositories[0].folder.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = top < 0 ? -1 : beneath_open(top, entry->path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    bool found = fd >= 0 && fstat(fd, &info) == 0 && S_ISREG(info.st_mode) &&
                 io_read_at(fd, out, entry->size, 0, &got) == 0 && got == entry->size &&
                 origin_matches(origin, bytes_of(out, got));
    io_close(&fd);
    io_close(&top);
    return found;
}

/* git_read() checks the content against the ID. */
static bool read_blob(struct repository *repository, const struct origin *origin,
                      struct buffer *out)
{
    struct error ignored;
    if (repository->git == NULL && !repository->is_gone) {
        if (git_repository_open(git_program(), repository->folder.text, &repository->git,
                                &ignored) == ST_OK)
            git_repository_limit(repository->git,
                                 (struct git_limits){SNAPSHOT_MAX_PATCHED_BYTES, GIT_SECONDS});
        else
            repository->is_gone = true;
    }
    /* Its git ends with the thread that started it, and is then started again. */
    for (int tries = 0; !repository->is_gone && tries < 2; tries++) {
        uint64_t began_ms = clock_steady_ms();
        if (git_read(repository->git, &(struct git_id){origin->id}, "blob", out, &ignored) == ST_OK)
            return true;
        repository->wasted_ms += clock_steady_ms() - began_ms;
        repository->is_gone = repository->wasted_ms > (uint64_t)GIT_SECONDS * 1000;
    }
    return false;
}

static bool read_committed(const struct snapshot *snapshot, const struct tree_entry *entry,
                           const struct origin *origin, uint8_t *out)
{
    if (read_users_file(snapshot, entry, origin, out))
        return true;
    struct originals *originals = snapshot->originals;
    struct buffer blob = {0};
    bool found = false;
    for (size_t i = 0; !found && i < COUNT_OF(originals->repositories); i++)
        found = read_blob(&originals->repositories[i], origin, &blob) && blob.len == entry->size;
    if (found && blob.len > 0)
        memcpy(out, blob.ptr, blob.len);
    buffer_free(&blob);
    return found;
}

enum status originals_read(const struct snapshot *snapshot, const struct tree_entry *entry,
                           struct buffer *out, struct error *err)
{
    size_t index = (size_t)(entry - snapshot->tree.entries);
    const struct origin *origin = &snapshot->origins[index];
    if (entry->ignored || origin->kind == ORIGIN_HASH)
        return error_set(err, ST_UNAVAILABLE, "the content of %s was not kept", entry->path);
    uint8_t *room = buffer_reserve(out, entry->size + 1);
    if (room == NULL)
        return error_no_memory(err);
    if (origin->kind != ORIGIN_DATA && !read_committed(snapshot, entry, origin, room))
        return error_set(err, ST_UNAVAILABLE, "git has lost the content of %s", entry->path);
    if (origin->kind == ORIGIN_DATA &&
        read_data(snapshot, snapshot->offsets[index], entry->size, room, err) != ST_OK)
        return error_wrap(err, "%s", entry->path);
    out->len += entry->size;
    return ST_OK;
}

bool originals_match(const struct snapshot *snapshot, const struct tree_entry *entry, int fd)
{
    size_t index = (size_t)(entry - snapshot->tree.entries);
    if (snapshot->origins[index].kind != ORIGIN_DATA)
        return origin_matches_file(&snapshot->origins[index], fd, entry->size);
    uint8_t pieces[2][PIECE_BYTES];
    struct error unread;
    bool same = true;
    for (uint64_t at = 0; same && at < entry->size; at += PIECE_BYTES) {
        size_t want = MIN(PIECE_BYTES, entry->size - at), got = 0;
        same =
            read_data(snapshot, snapshot->offsets[index] + at, want, pieces[0], &unread) == ST_OK &&
            io_read_at(fd, pieces[1], want, at, &got) == 0 && got == want &&
            memcmp(pieces[0], pieces[1], want) == 0;
    }
    return same;
}
