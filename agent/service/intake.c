#include "service/intake.h"

#include "drivers/reported/courier.h"
#include "drivers/reported/post.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_WAITING 128

struct intake {
    struct reporter reporter;
    uint64_t log_wait_ms;
    bool has_backlog; /* Like the reporter, the thread's alone. */
    bool started;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct request *waiting[MAX_WAITING]; /* A ring. */
    size_t first;
};

/* Changed under the mutex. They are here because struct patience carries no context. */
static atomic_bool stopped;
static atomic_size_t waiting_count;

static bool is_stopped(void)
{
    return stopped;
}

static bool is_wanted(void)
{
    return stopped || waiting_count > 0;
}

/* NULL if none is waiting, and either there is no waiting for one or it is stopped. */
static struct request *take(struct intake *intake, bool wait)
{
    struct request *request = NULL;
    pthread_mutex_lock(&intake->mutex);
    while (wait && !is_wanted())
        pthread_cond_wait(&intake->changed, &intake->mutex);
    if (waiting_count > 0) {
        request = intake->waiting[intake->first];
        intake->first = (intake->first + 1) % MAX_WAITING;
        waiting_count--;
    }
    pthread_mutex_unlock(&intake->mutex);
    return request;
}

static enum status read_seal(const struct request *request, bool *seal, struct error *err)
{
    const char *value = request_query(request, "seal");
    *seal = value != NULL && (strcmp(value, "1") == 0 || strcmp(value, "true") == 0);
    if (value == NULL || *seal || strcmp(value, "0") == 0 || strcmp(value, "false") == 0)
        return ST_OK;
    return error_set(err, ST_USAGE, "seal must be true or false");
}

static void answer(struct intake *intake, struct request *request)
{
    const struct patience patience = {intake->log_wait_ms, true, is_stopped};
    struct post post = {request_tail(request), request_body(request),
                        request_header(request, "Idempotency-Key"), false};
    struct hash commit = {0};
    struct error err = {0};
    enum post_result result = read_seal(request, &post.seal, &err) == ST_OK
                                  ? post_record(&intake->reporter, &post, &patience, &commit, &err)
                                  : POST_FAILED;
    const struct log_receipt *receipt = destination_receipt(intake->reporter.destination);
    char id[sizeof "sha256:" + 2 * HASH_BYTES];
    snprintf(id, sizeof id, "sha256:%s", hash_hex(&commit).text);
    bool is_down = result != POST_LOGGED && err.status == ST_UNAVAILABLE;
    intake->has_backlog |= result == POST_SPOOLED;
    if (result == POST_LOGGED)
        reply_json(request, 200,
                   json_pack("{ss sI so}", "commit", id, "index", (json_int_t)receipt->index,
                             "receipt", json_text(buffer_view(&receipt->text))));
    else if (result == POST_SPOOLED && is_down)
        reply_json(request, 202, json_pack("{ss}", "commit", id));
    else if (result == POST_SPOOLED)
        reply_problem(request, 502, err.message, json_pack("{ss}", "commit", id));
    else if (result == POST_KEY_REUSED)
        reply_problem(request, 422, err.message, NULL);
    else
        reply_error(request, &err);
    /* Those behind it have waited for the same log. */
    for (size_t left = is_down ? waiting_count : 0; left > 0; left--)
        reply_error(take(intake, false), &err);
}

static void *work(void *context)
{
    struct intake *intake = context;
    for (;;) {
        struct request *request = take(intake, !intake->has_backlog);
        if (request != NULL)
            answer(intake, request);
        else if (!stopped)
            intake->has_backlog = !courier_sweep(&intake->reporter, is_wanted);
        else if (waiting_count == 0)
            return NULL;
    }
}

enum status intake_open(const struct options *options, uint64_t log_wait_ms, struct intake **out,
                        struct error *err)
{
    struct intake *intake = *out = calloc(1, sizeof *intake);
    if (intake == NULL)
        return error_no_memory(err);
    intake->log_wait_ms = log_wait_ms;
    pthread_mutex_init(&intake->mutex, NULL);
    pthread_cond_init(&intake->changed, NULL);
    enum status st = reporter_open(options, "evidence", false, &intake->reporter, err);
    if (st != ST_OK)
        return st;
    int code = pthread_create(&intake->thread, NULL, work, intake);
    intake->started = code == 0;
    return code == 0 ? ST_OK : error_system(err, code, "start a thread");
}

void intake_post(struct intake *intake, struct request *request)
{
    pthread_mutex_lock(&intake->mutex);
    bool accepted = !stopped && waiting_count < MAX_WAITING;
    if (accepted)
        intake->waiting[(intake->first + waiting_count++) % MAX_WAITING] = request;
    pthread_cond_signal(&intake->changed);
    pthread_mutex_unlock(&intake->mutex);
    if (!accepted)
        reply_problem(request, 503,
                      stopped ? "the service is stopping" : "too many reports are waiting", NULL);
}

void intake_stop(struct intake *intake)
{
    pthread_mutex_lock(&intake->mutex);
    stopped = true;
    pthread_cond_signal(&intake->changed);
    pthread_mutex_unlock(&intake->mutex);
}

void intake_close(struct intake *intake)
{
    if (intake == NULL)
        return;
    intake_stop(intake);
    if (intake->started)
        pthread_join(intake->thread, NULL);
    reporter_close(&intake->reporter);
    pthread_cond_destroy(&intake->changed);
    pthread_mutex_destroy(&intake->mutex);
    free(intake);
}
