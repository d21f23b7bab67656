#include "base/ahead.h"

#include <pthread.h>
#include <stdlib.h>

/* Batches are handed over in parcels, since a thread's wake-up costs more than a small one does. */
#define PARCELS 4
#define PARCEL_BYTES (256 * 1024)
#define AHEAD_BYTES (12 * 1024 * 1024) /* One group can make a parcel far larger. */

struct ahead {
    struct batches *batches;
    pthread_t thread;
    struct buffer parcels[PARCELS]; /* A ring. */

    /* The caller's. */
    bool holds_parcel;
    struct bytes rest;
    struct scan_batch batch;
    struct group_entry entries[GROUP_MAX_ENTRIES];

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    uint64_t filled, released; /* Counts of parcels. */
    size_t bytes;              /* Of those in between. */
    bool ended, stopping;
    struct error outcome; /* Once it has ended. */
};

/* Each structure is followed by the bytes that it points to. */
static void pack_batch(const struct scan_batch *batch, struct buffer *parcel)
{
    buffer_append(parcel, bytes_of(batch, sizeof *batch));
    buffer_append(parcel, batch->checkpoint);
    for (size_t i = 0; i < batch->group.count; i++) {
        const struct group_entry *entry = &batch->group.entries[i];
        buffer_append(parcel, bytes_of(entry, sizeof *entry));
        buffer_append(parcel, entry->entry);
        buffer_append(parcel, entry->locations);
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
static bool fill(struct batches *batches, struct buffer *parcel, struct error *outcome)
{
    while (parcel->len < PARCEL_BYTES) {
        const struct scan_batch *batch;
        size_t before = parcel->len;
        outcome->status = batches_next(batches, &batch, outcome);
        if (outcome->status != ST_OK || batch == NULL)
            return false;
        pack_batch(batch, parcel);
        if (buffer_check(parcel, outcome) != ST_OK) {
            parcel->len = before;
            return false;
        }
    }
    return true;
}

static void *read_on(void *context)
{
    struct ahead *ahead = context;
    pthread_mutex_lock(&ahead->lock);
    while (!ahead->ended && !ahead->stopping) {
        if (ahead->filled - ahead->released == PARCELS || ahead->bytes > AHEAD_BYTES) {
            pthread_cond_wait(&ahead->changed, &ahead->lock);
            continue;
        }
        struct buffer *parcel = &ahead->parcels[ahead->filled % PARCELS];
        pthread_mutex_unlock(&ahead->lock);
        bool more = fill(ahead->batches, parcel, &ahead->outcome);
        pthread_mutex_lock(&ahead->lock);
        ahead->filled++;
        ahead->bytes += parcel->len;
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
    if (pthread_create(&ahead->thread, NULL, read_on, ahead) == 0)
        return ahead;
    free(ahead);
    return NULL;
}

/* False if there is no other. */
static bool next_parcel(struct ahead *ahead)
{
    pthread_mutex_lock(&ahead->lock);
    if (ahead->holds_parcel) {
        struct buffer *used = &ahead->parcels[ahead->released++ % PARCELS];
        ahead->bytes -= used->len;
        (used->len > AHEAD_BYTES / PARCELS ? buffer_free : buffer_clear)(used);
        pthread_cond_signal(&ahead->changed);
    }
    while (ahead->released == ahead->filled && !ahead->ended)
        pthread_cond_wait(&ahead->changed, &ahead->lock);
    ahead->holds_parcel = ahead->released < ahead->filled;
    if (ahead->holds_parcel)
        ahead->rest = buffer_view(&ahead->parcels[ahead->released % PARCELS]);
    pthread_mutex_unlock(&ahead->lock);
    return ahead->holds_parcel;
}

enum status ahead_next(struct ahead *ahead, const struct scan_batch **out, struct error *err)
{
    *out = NULL;
    while (ahead->rest.len == 0) {
        if (next_parcel(ahead))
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
    for (size_t i = 0; i < PARCELS; i++)
        buffer_free(&ahead->parcels[i]);
    pthread_cond_destroy(&ahead->changed);
    pthread_mutex_destroy(&ahead->lock);
    free(ahead);
}
