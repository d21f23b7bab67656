#include "base/ahead.h"

#include <pthread.h>
#include <stdlib.h>

/* Batches are handed over many at a time, in blocks: waking a thread costs more than reading a
 * small batch. */
#define BLOCKS 4
#define BLOCK_BYTES (256 * 1024)
#define AHEAD_BYTES (12 * 1024 * 1024) /* One group can make a block far larger. */

struct ahead {
    struct batches *batches;
    pthread_t thread;
    struct buffer blocks[BLOCKS]; /* A ring. */

    /* Only the thread that calls ahead_next() uses these. */
    bool holds_block;
    struct bytes rest;
    struct scan_batch batch;
    struct group_entry entries[GROUP_MAX_ENTRIES];

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    uint64_t filled, released; /* Counts of blocks. */
    size_t bytes;              /* Of those in between. */
    bool ended, stopping;
    struct error outcome; /* Once it has ended. */
};

/* Each structure is followed by the bytes that it points to. */
static void pack_batch(const struct scan_batch *batch, struct buffer *block)
{
    buffer_append(block, bytes_of(batch, sizeof *batch));
    buffer_append(block, batch->checkpoint);
    for (size_t i = 0; i < batch->group.count; i++) {
        const struct group_entry *entry = &batch->group.entries[i];
        buffer_append(block, bytes_of(entry, sizeof *entry));
        buffer_append(block, entry->entry);
        buffer_append(block, entry->locations);
    }
}

static bool unpack_batch(struct ahead *ahead)
{
    struct scan_batch *batch = &ahead->batch;
    struct bytes *rest = &ahead->rest;
    bool whole = bytes_take_copy(rest, sizeof *batch, batch) &&
                 bytes_take(rest, batch->checkpoint.len, &batch->checkpoint);
    batch->group.entries = ahead->entries;
    for (size_t i = 0; whole && i < batch->group.count; i++) {
        struct group_entry *entry = &ahead->entries[i];
        whole = bytes_take_copy(rest, sizeof *entry, entry) &&
                bytes_take(rest, entry->entry.len, &entry->entry) &&
                bytes_take(rest, entry->locations.len, &entry->locations);
    }
    return whole;
}

/* False at the end, or after a failure. */
static bool fill(struct batches *batches, struct buffer *block, struct error *outcome)
{
    while (block->len < BLOCK_BYTES) {
        const struct scan_batch *batch;
        size_t before = block->len;
        outcome->status = batches_next(batches, &batch, outcome);
        if (outcome->status != ST_OK || batch == NULL)
            return false;
        pack_batch(batch, block);
        if (buffer_check(block, outcome) != ST_OK) {
            block->len = before;
            return false;
        }
    }
    return true;
}

static void *read_blocks(void *context)
{
    struct ahead *ahead = context;
    pthread_mutex_lock(&ahead->lock);
    while (!ahead->ended && !ahead->stopping) {
        if (ahead->filled - ahead->released == BLOCKS || ahead->bytes > AHEAD_BYTES) {
            pthread_cond_wait(&ahead->changed, &ahead->lock);
            continue;
        }
        struct buffer *block = &ahead->blocks[ahead->filled % BLOCKS];
        pthread_mutex_unlock(&ahead->lock);
        bool more = fill(ahead->batches, block, &ahead->outcome);
        pthread_mutex_lock(&ahead->lock);
        ahead->filled++;
        ahead->bytes += block->len;
        ahead->ended = !more;
        pthread_cond_signal(&ahead->changed);
    }
    pthread_mutex_unlock(&ahead->lock);
    return NULL;
}

struct ahead *ahead_start(struct batches *batches)
{
    struct ahead *ahead = calloc(1, sizeof *ahead);
    if (ahead == NULL)
        return NULL;
    ahead->batches = batches;
    pthread_mutex_init(&ahead->lock, NULL);
    pthread_cond_init(&ahead->changed, NULL);
    if (pthread_create(&ahead->thread, NULL, read_blocks, ahead) == 0)
        return ahead;
    free(ahead);
    return NULL;
}

/* Releases the current block and waits for the next. False at the end. */
static bool next_block(struct ahead *ahead)
{
    pthread_mutex_lock(&ahead->lock);
    if (ahead->holds_block) {
        struct buffer *used = &ahead->blocks[ahead->released++ % BLOCKS];
        ahead->bytes -= used->len;
        (used->len > AHEAD_BYTES / BLOCKS ? buffer_free : buffer_clear)(used);
        pthread_cond_signal(&ahead->changed);
    }
    while (ahead->released == ahead->filled && !ahead->ended)
        pthread_cond_wait(&ahead->changed, &ahead->lock);
    ahead->holds_block = ahead->released < ahead->filled;
    if (ahead->holds_block)
        ahead->rest = buffer_view(&ahead->blocks[ahead->released % BLOCKS]);
    pthread_mutex_unlock(&ahead->lock);
    return ahead->holds_block;
}

enum status ahead_next(struct ahead *ahead, const struct scan_batch **out, struct error *err)
{
    *out = NULL;
    while (ahead->rest.len == 0) {
        if (next_block(ahead))
            continue;
        if (ahead->outcome.status != ST_OK)
            *err = ahead->outcome;
        return ahead->outcome.status;
    }
    if (!unpack_batch(ahead))
        abort();
    *out = &ahead->batch;
    return ST_OK;
}

void ahead_stop(struct ahead *ahead)
{
    if (ahead == NULL)
        return;
    pthread_mutex_lock(&ahead->lock);
    ahead->stopping = true;
    pthread_cond_signal(&ahead->changed);
    pthread_mutex_unlock(&ahead->lock);
    pthread_join(ahead->thread, NULL);
    for (size_t i = 0; i < BLOCKS; i++)
        buffer_free(&ahead->blocks[i]);
    pthread_cond_destroy(&ahead->changed);
    pthread_mutex_destroy(&ahead->lock);
    free(ahead);
}
