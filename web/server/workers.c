#include "server/internal.h"

#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>

#define MAX_POSTS_IN_A_ROW 32
#define REQUESTS_PER_YIELD 8

/* Returns whether the queue was empty. The caller holds its lock. */
static bool push(struct queue *queue, struct request *request)
{
    bool was_empty = queue->first == NULL;
    request->next = NULL;
    *(was_empty ? &queue->first : &queue->last->next) = request;
    queue->last = request;
    return was_empty;
}

/* Anyone can queue up costly reads, and a write must not wait for them all. Nor may reads starve.
 */
static struct request *wait_for_work(struct server *server)
{
    struct queue *work = &server->work, *posts = &server->posts;
    pthread_mutex_lock(&work->lock);
    while (work->first == NULL && posts->first == NULL && !work->closed)
        pthread_cond_wait(&work->filled, &work->lock);
    bool overtakes =
        posts->first != NULL && work->first != NULL && server->posts_in_a_row < MAX_POSTS_IN_A_ROW;
    server->posts_in_a_row = overtakes ? server->posts_in_a_row + 1 : 0;
    struct queue *queue = overtakes || work->first == NULL ? posts : work;
    struct request *request = queue->first;
    if (request != NULL)
        queue->first = request->next;
    pthread_mutex_unlock(&work->lock);
    return request;
}

/* Busy workers fill every core, and the threads that they feed would not run until the queue is
 * empty. The log would then check signatures, sync and reply by turns, with cores idle during the
 * last two. Yielding lets those overlap. Yielding more often makes the log's groups too small. */
static void *work(void *context)
{
    struct server *server = context;
    unsigned handled = 0;
    for (struct request *request; (request = wait_for_work(server)) != NULL;) {
        bool yields = !request->came_alone && ++handled % REQUESTS_PER_YIELD == 0;
        request->route->handle(server->config.context, request);
        if (yields)
            sched_yield();
    }
    return NULL;
}

static struct request *wait_for_bulk(struct queue *bulk)
{
    pthread_mutex_lock(&bulk->lock);
    while (bulk->first == NULL && !bulk->closed)
        pthread_cond_wait(&bulk->filled, &bulk->lock);
    struct request *request = bulk->first;
    if (request != NULL)
        bulk->first = request->next;
    pthread_mutex_unlock(&bulk->lock);
    return request;
}

static void *work_on_bulk(void *context)
{
    struct server *server = context;
    for (struct request *request; (request = wait_for_bulk(&server->bulk)) != NULL;)
        request->route->handle(server->config.context, request);
    return NULL;
}

static int start_pool(struct server *server, struct pool *pool, unsigned count,
                      void *(*run)(void *))
{
    for (; pool->count < count && pool->count < SERVER_MAX_WORKERS; pool->count++) {
        int code = pthread_create(&pool->threads[pool->count], NULL, run, server);
        if (code != 0)
            return code;
    }
    return 0;
}

enum status workers_start(struct server *server, struct error *err)
{
    const struct server_config *config = &server->config;
    int code =
        start_pool(server, &server->workers, config->workers > 0 ? config->workers : 1, work);
    if (code == 0)
        code = start_pool(server, &server->bulk_workers, config->bulk_workers, work_on_bulk);
    return code == 0 ? ST_OK : error_system(err, code, "start a worker");
}

bool request_can_defer(const struct request *request)
{
    return request->suspended && !request->deferred && request->server->config.bulk_workers > 0;
}

void request_defer(struct request *request)
{
    struct queue *bulk = &request->server->bulk;
    request->deferred = true;
    atomic_fetch_add(&request->server->deferred, 1);
    pthread_mutex_lock(&bulk->lock);
    push(bulk, request);
    pthread_mutex_unlock(&bulk->lock);
    pthread_cond_signal(&bulk->filled);
}

void workers_submit(struct request *request)
{
    struct queue *queue = &request->server->work;
    pthread_mutex_lock(&queue->lock);
    push(strcmp(request->route->method, "POST") == 0 ? &request->server->posts : queue, request);
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->filled);
}

/* Wake the loop while holding the lock, so that the server cannot be freed before we are done with
 * it. */
void workers_finish(struct request *request)
{
    struct server *server = request->server;
    pthread_mutex_lock(&server->done.lock);
    if (push(&server->done, request))
        server_wake(server);
    pthread_mutex_unlock(&server->done.lock);
}

/* Resuming from any other thread than the loop's can hang. */
void workers_resume_finished(struct server *server)
{
    eventfd_t count;
    eventfd_read(server->wake_fd, &count);
    pthread_mutex_lock(&server->done.lock);
    struct request *request = server->done.first;
    server->done.first = NULL;
    pthread_mutex_unlock(&server->done.lock);
    for (; request != NULL; request = request->next)
        MHD_resume_connection(request->handle);
}

static void stop_pool(struct pool *pool, struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    pthread_cond_broadcast(&queue->filled);
    pthread_mutex_unlock(&queue->lock);
    for (; pool->count > 0; pool->count--)
        pthread_join(pool->threads[pool->count - 1], NULL);
}

void workers_stop(struct server *server)
{
    stop_pool(&server->workers, &server->work); /* First, as they may still defer. */
    stop_pool(&server->bulk_workers, &server->bulk);
}
