#include "source/pool.h"

#include "base/thread.h"
#include "core/buffer.h"

#include <pthread.h>
#include <stdlib.h>

#define BATCH_JOBS 64
#define BATCH_BYTES (128 * 1024)
#define QUEUE_BATCHES 128
#define MAX_WORKERS 63

struct batch {
    uint64_t number;
    size_t count;
    struct job jobs[BATCH_JOBS];
    size_t lengths[BATCH_JOBS];
    struct buffer data;
};

struct pool {
    struct batch *filling;
    uint64_t batches;
    pthread_t workers[MAX_WORKERS];
    size_t worker_count, worker_limit;

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    struct batch *queue[QUEUE_BATCHES];
    size_t first, queued;
    bool closed;
    uint64_t failed_batch; /* UINT64_MAX while none has. */
    struct error failure;
};

struct pool *pool_create(void)
{
    struct pool *pool = calloc(1, sizeof *pool);
    if (pool == NULL)
        return NULL;
    size_t others = thread_cores() - 1;
    pool->worker_limit = others < MAX_WORKERS ? others : MAX_WORKERS;
    pool->failed_batch = UINT64_MAX;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->changed, NULL);
    return pool;
}

static void run_batch(struct pool *pool, struct batch *batch)
{
    struct error err;
    struct bytes rest = buffer_view(&batch->data), data;
    enum status st = buffer_check(&batch->data, &err);
    for (size_t i = 0; st == ST_OK && i < batch->count; i++) {
        if (!bytes_take(&rest, batch->lengths[i], &data))
            abort();
        st = batch->jobs[i].check(batch->jobs[i].context, data, batch->jobs[i].label, &err);
    }
    pthread_mutex_lock(&pool->lock);
    if (st != ST_OK && batch->number < pool->failed_batch) {
        pool->failed_batch = batch->number;
        pool->failure = err;
    }
    pthread_mutex_unlock(&pool->lock);
    buffer_free(&batch->data);
    free(batch);
}

/* NULL once the pool is closed and its queue is empty. */
static struct batch *take_batch(struct pool *pool)
{
    struct batch *batch = NULL;
    pthread_mutex_lock(&pool->lock);
    while (pool->queued == 0 && !pool->closed)
        pthread_cond_wait(&pool->changed, &pool->lock);
    if (pool->queued > 0) {
        batch = pool->queue[pool->first];
        pool->first = (pool->first + 1) % QUEUE_BATCHES;
        pool->queued--;
    }
    pthread_mutex_unlock(&pool->lock);
    return batch;
}

static void *work(void *pool)
{
    for (struct batch *batch; (batch = take_batch(pool)) != NULL;)
        run_batch(pool, batch);
    return NULL;
}

/* When the workers have enough to do, or there are none, the feeding thread does the work. */
static enum status dispatch(struct pool *pool, struct error *err)
{
    struct batch *batch = pool->filling;
    pool->filling = NULL;
    if (pool->worker_count < pool->worker_limit &&
        pthread_create(&pool->workers[pool->worker_count], NULL, work, pool) == 0)
        pool->worker_count++;
    pthread_mutex_lock(&pool->lock);
    bool failed = pool->failed_batch != UINT64_MAX;
    if (failed)
        *err = pool->failure;
    bool queued = pool->queued < 4 * pool->worker_count && pool->queued < QUEUE_BATCHES;
    if (queued) {
        pool->queue[(pool->first + pool->queued++) % QUEUE_BATCHES] = batch;
        pthread_cond_signal(&pool->changed);
    }
    pthread_mutex_unlock(&pool->lock);
    if (!queued)
        run_batch(pool, batch);
    return failed ? error_status(err) : ST_OK;
}

enum status pool_submit(struct pool *pool, struct job job, struct bytes data, struct error *err)
{
    if (pool->filling == NULL) {
        pool->filling = calloc(1, sizeof *pool->filling);
        if (pool->filling == NULL)
            return error_no_memory(err);
        pool->filling->number = pool->batches++;
    }
    struct batch *batch = pool->filling;
    batch->jobs[batch->count] = job;
    batch->lengths[batch->count++] = data.len;
    buffer_append(&batch->data, data);
    bool full = batch->count == BATCH_JOBS || batch->data.len >= BATCH_BYTES;
    return full ? dispatch(pool, err) : ST_OK;
}

enum status pool_finish(struct pool *pool, enum status st, struct error *err)
{
    if (pool == NULL)
        return st;
    pthread_mutex_lock(&pool->lock);
    pool->closed = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    if (pool->filling != NULL)
        run_batch(pool, pool->filling);
    work(pool);
    for (size_t i = 0; i < pool->worker_count; i++)
        pthread_join(pool->workers[i], NULL);
    if (pool->failed_batch != UINT64_MAX) {
        *err = pool->failure;
        st = error_status(err);
    }
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
    return st;
}

static enum status submit(void *pool, struct job job, struct bytes data, struct error *err)
{
    return pool_submit(pool, job, data, err);
}

static enum status finish(void *pool, enum status st, struct error *err)
{
    return pool_finish(pool, st, err);
}

struct job_runner pool_runner(struct pool *pool)
{
    return (struct job_runner){submit, finish, pool};
}
