#include "sandbox/proxy/proxy.h"

#include "base/thread.h"
#include "sandbox/kernel.h"
#include "sandbox/proxy/exchange.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Each takes a thread, three descriptors and some buffers. Further ones wait their turn. */
#define MAX_CONNECTIONS 256
#define STACK_BYTES ((size_t)512 << 10)
#define RETRY_MS 50

struct account { /* Of a step that has processes. */
    uint64_t step;
    bool ending;
    struct sandbox_traffic traffic;
    struct account *older;
};

struct worker {
    struct proxy *proxy; /* NULL while the slot is free. */
    pthread_t thread;
    bool has_thread;
    int client;
    int stop_fd;
    uint16_t port; /* The client's. */
    uint64_t step; /* 0 until the client has sent something. */
    bool finished;
};

struct proxy {
    const struct settings *settings;
    int listener;
    int wake_fd; /* For the acceptor: a worker has finished, or the proxy is closing. */
    bool started;
    pthread_t acceptor;

    pthread_mutex_t lock; /* For the rest. */
    pthread_cond_t worker_finished;
    bool closing;
    struct account *newest;
    struct worker workers[MAX_CONNECTIONS];
    uint64_t step_of_port[UINT16_MAX + 1];
};

static struct account **find_account(struct proxy *proxy, uint64_t step)
{
    struct account **link = &proxy->newest;
    while (*link != NULL && (*link)->step != step)
        link = &(*link)->older;
    return link;
}

static uint64_t step_of(const struct proxy *proxy, const struct worker *worker)
{
    uint64_t step = worker->step != 0 ? worker->step : proxy->step_of_port[worker->port];
    return step != 0 || proxy->newest == NULL ? step : proxy->newest->step;
}

static void add_traffic(struct sandbox_traffic *traffic, const struct sandbox_connection *one)
{
    size_t i = 0;
    while (i < traffic->count && i + 1 < SANDBOX_MAX_CONNECTIONS &&
           strcmp(traffic->items[i].target.text, one->target.text) != 0)
        i++;
    if (i == traffic->count) {
        traffic->items[i] = (struct sandbox_connection){.target = {"(others)"}};
        if (++traffic->count < SANDBOX_MAX_CONNECTIONS)
            traffic->items[i].target = one->target;
    }
    traffic->items[i].sent += one->sent;
    traffic->items[i].received += one->received;
}

static void *serve(void *context)
{
    struct worker *worker = context;
    struct proxy *proxy = worker->proxy;
    /* The client is held in connect() until the tracer has noted its port, so by its first byte
     * the step is known. */
    struct pollfd fds[] = {{worker->client, POLLIN, 0}, {worker->stop_fd, POLLIN, 0}};
    poll(fds, COUNT_OF(fds), -1);
    pthread_mutex_lock(&proxy->lock);
    uint64_t step = worker->step = step_of(proxy, worker);
    proxy->step_of_port[worker->port] = 0;
    struct account *account = *find_account(proxy, step);
    if (account == NULL || account->ending) /* Nothing goes out for a step that is gone. */
        eventfd_write(worker->stop_fd, 1);
    pthread_mutex_unlock(&proxy->lock);

    struct sandbox_connection traffic;
    bool allowed = exchange_serve(proxy->settings, step, worker->client, worker->stop_fd, &traffic);
    io_close(&worker->client);

    pthread_mutex_lock(&proxy->lock);
    account = *find_account(proxy, step);
    if (allowed && account != NULL)
        add_traffic(&account->traffic, &traffic);
    worker->finished = true;
    pthread_cond_broadcast(&proxy->worker_finished);
    pthread_mutex_unlock(&proxy->lock);
    eventfd_write(proxy->wake_fd, 1);
    return NULL;
}

/* The next three are called with the lock held. */

/* Clears the slots of the workers that have finished, and returns a free one or NULL. */
static struct worker *free_slot(struct proxy *proxy)
{
    struct worker *slot = NULL;
    for (struct worker *worker = proxy->workers; worker < proxy->workers + MAX_CONNECTIONS;
         worker++) {
        if (worker->finished) {
            if (worker->has_thread)
                pthread_join(worker->thread, NULL);
            io_close(&worker->stop_fd);
            *worker = (struct worker){0};
        }
        if (worker->proxy == NULL && slot == NULL)
            slot = worker;
    }
    return slot;
}

/* Starts a worker for each client that waits. False if some have to wait on, for want of a slot or
 * of a descriptor. */
static bool accept_waiting(struct proxy *proxy)
{
    for (struct worker *worker; (worker = free_slot(proxy)) != NULL;) {
        struct sockaddr_in from = {0};
        socklen_t len = sizeof from;
        int stop_fd = eventfd(proxy->closing, EFD_CLOEXEC);
        int client = stop_fd < 0 ? -1
                                 : accept4(proxy->listener, (struct sockaddr *)&from, &len,
                                           SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (client < 0) {
            io_close(&stop_fd);
            if (errno == ECONNABORTED)
                continue;
            return errno == EAGAIN;
        }
        *worker = (struct worker){proxy, .client = client, stop_fd, ntohs(from.sin_port)};
        worker->has_thread = thread_start(&worker->thread, STACK_BYTES, serve, worker) == 0;
        if (!worker->has_thread) { /* Its request is still judged, but not relayed. */
            eventfd_write(stop_fd, 1);
            pthread_mutex_unlock(&proxy->lock);
            serve(worker);
            pthread_mutex_lock(&proxy->lock);
        }
    }
    return false;
}

/* Of one step, or of all if the proxy is closing. A step may send its request and exit without
 * waiting, so the clients that are not yet accepted count too. */
static void end_connections(struct proxy *proxy, uint64_t step)
{
    for (bool busy = true; busy;) {
        accept_waiting(proxy);
        busy = false;
        for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
            struct worker *worker = &proxy->workers[i];
            if (worker->proxy != NULL && !worker->finished &&
                (proxy->closing || step_of(proxy, worker) == step)) {
                eventfd_write(worker->stop_fd, 1);
                busy = true;
            }
        }
        if (busy)
            pthread_cond_wait(&proxy->worker_finished, &proxy->lock);
    }
}

static void *accept_all(void *context)
{
    struct proxy *proxy = context;
    pthread_mutex_lock(&proxy->lock);
    while (!proxy->closing) {
        bool caught_up = accept_waiting(proxy);
        pthread_mutex_unlock(&proxy->lock);
        struct pollfd fds[] = {{proxy->wake_fd, POLLIN, 0},
                               {caught_up ? proxy->listener : -1, POLLIN, 0}};
        eventfd_t count;
        poll(fds, COUNT_OF(fds), caught_up ? -1 : RETRY_MS);
        eventfd_read(proxy->wake_fd, &count);
        pthread_mutex_lock(&proxy->lock);
    }
    end_connections(proxy, 0);
    free_slot(proxy);
    pthread_mutex_unlock(&proxy->lock);
    return NULL;
}

enum status proxy_open(const struct settings *settings, struct proxy **out, struct error *err)
{
    *out = NULL;
    if (settings->allowed.count == 0)
        return ST_OK;
    struct proxy *proxy = *out = calloc(1, sizeof *proxy);
    if (proxy == NULL)
        return error_no_memory(err);
    proxy->settings = settings;
    proxy->listener = -1;
    pthread_mutex_init(&proxy->lock, NULL);
    pthread_cond_init(&proxy->worker_finished, NULL);
    proxy->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return proxy->wake_fd >= 0 ? ST_OK : error_system(err, errno, "start the proxy");
}

enum status proxy_start(struct proxy *proxy, int listener, struct error *err)
{
    proxy->listener = listener;
    int code = fcntl(listener, F_SETFL, O_NONBLOCK) == 0 ? 0 : errno;
    if (code == 0)
        code = thread_start(&proxy->acceptor, 0, accept_all, proxy);
    proxy->started = code == 0;
    return code == 0 ? ST_OK : error_system(err, code, "start the proxy");
}

enum status proxy_begin_step(struct proxy *proxy, uint64_t step, struct error *err)
{
    if (proxy == NULL)
        return ST_OK;
    struct account *account = calloc(1, sizeof *account);
    if (account == NULL)
        return error_no_memory(err);
    pthread_mutex_lock(&proxy->lock);
    account->step = step;
    account->older = proxy->newest;
    proxy->newest = account;
    pthread_mutex_unlock(&proxy->lock);
    return ST_OK;
}

void proxy_note_client(struct proxy *proxy, uint16_t port, uint64_t step)
{
    pthread_mutex_lock(&proxy->lock);
    proxy->step_of_port[port] = step;
    pthread_mutex_unlock(&proxy->lock);
}

void proxy_take_traffic(struct proxy *proxy, uint64_t step, bool gone, struct sandbox_traffic *out)
{
    out->count = 0;
    if (proxy == NULL)
        return;
    pthread_mutex_lock(&proxy->lock);
    struct account *account = *find_account(proxy, step);
    if (account != NULL && gone) {
        account->ending = true;
        end_connections(proxy, step);
        *find_account(proxy, step) = account->older;
    }
    if (account != NULL) {
        *out = account->traffic;
        account->traffic.count = 0;
    }
    pthread_mutex_unlock(&proxy->lock);
    if (gone)
        free(account);
}

void proxy_close(struct proxy *proxy)
{
    if (proxy == NULL)
        return;
    pthread_mutex_lock(&proxy->lock);
    proxy->closing = true;
    pthread_mutex_unlock(&proxy->lock);
    if (proxy->started) {
        eventfd_write(proxy->wake_fd, 1);
        pthread_join(proxy->acceptor, NULL);
    }
    io_close(&proxy->listener);
    io_close(&proxy->wake_fd);
    free(proxy);
}
