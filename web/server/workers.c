#include "server/internal.h"

#include <string.h>
#include <sys/eventfd.h>

#define MAX_POSTS_IN_A_ROW 32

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

static void *work(void *context)
{
    struct server *server = context;
    for (struct request *request; (request = wait_for_work(server)) != NULL;)
        request->route->handle(server->config.context, request);
    return NULL;
}

enum status workers_start(struct server *server, struct error *err)
{
    while (server->worker_count < SERVER_MAX_WORKERS &&
           (server->worker_count == 0 || server->worker_count < server->config.workers)) {
        int code = pthread_create(&server->workers[server->worker_count], NULL, work, server);
        if (code != 0)
            return error_system(err, code, "start a worker");
        server->worker_count++;
    }
    return ST_OK;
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

void workers_stop(struct server *server)
{
    pthread_mutex_lock(&server->work.lock);
    server->work.closed = true;
    pthread_cond_broadcast(&server->work.filled);
    pthread_mutex_unlock(&server->work.lock);
    for (; server->worker_count > 0; server->worker_count--)
        pthread_join(server->workers[server->worker_count - 1], NULL);
}
