#include "record/sender.h"

#include "base/clock.h"
#include "base/thread.h"

#include <stdlib.h>

enum status send_batches(const struct send_job *job, struct retry retry, struct error *err)
{
    struct commit_batch batch = {0};
    enum status st;
    while ((st = job->next_batch(job->context, &batch, err)) == ST_OK && batch.count > 0) {
        st = destination_append(job->destination, &batch, retry, err);
        if (st == ST_CONFLICT && batch.first_seq > 0)
            st = error_set(err, ST_INVALID,
                           "THE LOG NO LONGER HAS THIS RUN AS IT ACKNOWLEDGED IT, or someone else "
                           "signs with this key (%s). To give up the rest of the run, remove %s",
                           err->message, job->spool);
        if (st != ST_OK)
            break;
    }
    buffer_free(&batch.request);
    return st;
}

struct sender {
    struct sender_config config;
    pthread_t thread;
    pthread_mutex_t lock; /* Guards all below. It is never held during a callback or a request. */
    pthread_cond_t woken;
    pthread_cond_t progressed;
    bool has_work;
    bool stopping;
    uint64_t delivered;
    struct error outage; /* ST_OK while the log answers. */
    struct error failure;
};

static bool is_stopping(void *context)
{
    struct sender *sender = context;
    pthread_mutex_lock(&sender->lock);
    bool stopping = sender->stopping;
    pthread_mutex_unlock(&sender->lock);
    return stopping;
}

static void note_outage(void *context, const char *cause)
{
    struct sender *sender = context;
    pthread_mutex_lock(&sender->lock);
    error_format(&sender->outage, ST_UNAVAILABLE, "%s", cause);
    pthread_mutex_unlock(&sender->lock);
    sender->config.on_outage(sender->config.job.context);
}

static enum status next_batch(void *context, struct commit_batch *batch, struct error *err)
{
    struct sender *sender = context;
    const struct send_job *job = &sender->config.job;
    uint64_t delivered = batch->count > 0 ? batch->first_seq + batch->count : 0;
    enum status st = job->next_batch(job->context, batch, err);
    if (st != ST_OK || delivered == 0)
        return st;
    pthread_mutex_lock(&sender->lock);
    sender->delivered = delivered;
    sender->outage.status = ST_OK;
    if (sender->stopping)
        batch->count = 0;
    pthread_mutex_unlock(&sender->lock);
    pthread_cond_broadcast(&sender->progressed);
    sender->config.on_delivery(job->context);
    return ST_OK;
}

static bool await_work(struct sender *sender)
{
    pthread_mutex_lock(&sender->lock);
    while (!sender->has_work && !sender->stopping)
        pthread_cond_wait(&sender->woken, &sender->lock);
    sender->has_work = false;
    bool stopping = sender->stopping;
    pthread_mutex_unlock(&sender->lock);
    return !stopping;
}

static void *run_thread(void *context)
{
    static const struct retry_policy forever = {.ms = RETRY_FOREVER, .silent = true};
    struct sender *sender = context;
    const struct retry retry = {
        .policy = &forever, .stopped = is_stopping, .on_outage = note_outage, .context = sender};
    const struct send_job job = {sender->config.job.destination, sender->config.job.spool,
                                 next_batch, sender};
    struct error err;
    while (await_work(sender)) {
        if (send_batches(&job, retry, &err) == ST_OK)
            continue;
        pthread_mutex_lock(&sender->lock);
        sender->failure = err;
        pthread_mutex_unlock(&sender->lock);
        pthread_cond_broadcast(&sender->progressed);
        break;
    }
    return NULL;
}

enum status sender_start(const struct sender_config *config, struct sender **out, struct error *err)
{
    *out = NULL;
    struct sender *sender = malloc(sizeof *sender);
    if (sender == NULL)
        return error_no_memory(err);
    *sender = (struct sender){
        .config = *config,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .woken = PTHREAD_COND_INITIALIZER,
        .progressed = PTHREAD_COND_INITIALIZER,
        .has_work = true,
        .delivered = config->delivered,
    };
    int code = thread_start(&sender->thread, 0, run_thread, sender);
    if (code != 0) {
        free(sender);
        return error_system(err, code, "start a thread to send commits");
    }
    *out = sender;
    return ST_OK;
}

void sender_wake(struct sender *sender)
{
    pthread_mutex_lock(&sender->lock);
    sender->has_work = true;
    pthread_mutex_unlock(&sender->lock);
    pthread_cond_signal(&sender->woken);
}

/* Waits a moment for the count to be reached. Returns how many are delivered, and sets *state to
 * the failure, or else to the outage, either of which may be ST_OK. */
static uint64_t poll_progress(struct sender *sender, uint64_t count, struct error *state)
{
    pthread_mutex_lock(&sender->lock);
    if (sender->delivered < count && sender->failure.status == ST_OK)
        thread_wait_until(&sender->progressed, &sender->lock, clock_steady_ms() + RETRY_POLL_MS);
    uint64_t delivered = sender->delivered;
    *state = sender->failure.status != ST_OK ? sender->failure : sender->outage;
    pthread_mutex_unlock(&sender->lock);
    return delivered;
}

enum status sender_wait(struct sender *sender, uint64_t count, const struct retry_policy *policy,
                        struct error *err)
{
    struct retry retry = {.policy = policy};
    retry_begin(&retry);
    for (uint64_t before = 0;;) {
        uint64_t delivered = poll_progress(sender, count, err);
        if (err->status != ST_OK && err->status != ST_UNAVAILABLE)
            return err->status;
        if (delivered >= count || delivered > before) { /* Each batch gets the policy's time. */
            retry_succeeded(&retry);
            retry_begin(&retry);
            before = delivered;
        }
        if (delivered >= count)
            return ST_OK;
        if (err->status == ST_UNAVAILABLE)
            retry_announce(&retry, err->message);
        if (retry_is_over(&retry))
            return err->status == ST_OK ? error_set(err, ST_UNAVAILABLE, "the log has not answered")
                                        : err->status;
    }
}

void sender_stop(struct sender *sender)
{
    if (sender == NULL)
        return;
    pthread_mutex_lock(&sender->lock);
    sender->stopping = true;
    pthread_mutex_unlock(&sender->lock);
    pthread_cond_signal(&sender->woken);
    pthread_join(sender->thread, NULL);
    free(sender);
}
