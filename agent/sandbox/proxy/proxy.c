#include "sandbox/proxy/proxy.h"

#include "base/strings.h"
#include "sandbox/evidence.h"
#include "sandbox/proxy/exchange.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define PROXY_PORT 61080 /* Above the ports that the kernel hands out. */
/* Each takes a thread, two descriptors and three pieces of memory. Further ones wait their turn. */
#define MAX_CONNECTIONS 256
#define STACK_BYTES ((size_t)512 << 10)
#define RETRY_MS 50

struct proxy {
    struct host_list allowed;
    struct strings variables;
};

/* The proxy during one step. */
struct service {
    const struct proxy *proxy;
    int listener;
    int stop_fd;
    int finished_fd; /* Readable once a worker has finished. */
    bool started;
    pthread_t acceptor;
    pthread_mutex_t lock; /* For the traffic and each worker's `finished`. */
    struct proxy_traffic *traffic;
    struct evidence_log log;
    struct sandbox_result refusals;
    struct worker {
        struct service *service; /* NULL while the slot is free. */
        pthread_t thread;
        int client;
        bool finished;
    } workers[MAX_CONNECTIONS];
};

static void add_traffic(struct proxy_traffic *traffic, const struct exchange_report *report)
{
    size_t i = 0;
    while (i < traffic->count && i + 1 < PROXY_MAX_TARGETS &&
           strcmp(traffic->items[i].target.text, report->target.text) != 0)
        i++;
    if (i == traffic->count) {
        traffic->items[i] = (struct proxy_connection){.target = {"(others)"}};
        if (++traffic->count < PROXY_MAX_TARGETS)
            traffic->items[i].target = report->target;
    }
    traffic->items[i].sent += report->sent;
    traffic->items[i].received += report->received;
}

static void serve(struct service *service, int client, int stop_fd)
{
    struct exchange_report report = exchange_serve(&service->proxy->allowed, client, stop_fd);
    close(client);
    if (report.verdict == EXCHANGE_REFUSED)
        evidence_add(&service->log, SANDBOX_NETWORK,
                     &(struct sandbox_attempt){report.target.text, SANDBOX_BLOCKED,
                                               .action = "connect", .call = "proxy",
                                               .detail = report.reason});
    pthread_mutex_lock(&service->lock);
    if (report.verdict == EXCHANGE_ALLOWED)
        add_traffic(service->traffic, &report);
    pthread_mutex_unlock(&service->lock);
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct service *service = worker->service;
    serve(service, worker->client, service->stop_fd);
    pthread_mutex_lock(&service->lock);
    worker->finished = true;
    pthread_mutex_unlock(&service->lock);
    eventfd_write(service->finished_fd, 1);
    return NULL;
}

/* Joins the workers that have finished, or all of them, and returns a free slot or NULL. */
static struct worker *reap(struct service *service, bool all)
{
    struct worker *free_slot = NULL;
    eventfd_t count;
    eventfd_read(service->finished_fd, &count);
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        struct worker *worker = &service->workers[i];
        pthread_mutex_lock(&service->lock);
        bool finished = worker->finished;
        pthread_mutex_unlock(&service->lock);
        if (worker->service != NULL && (finished || all)) {
            pthread_join(worker->thread, NULL);
            *worker = (struct worker){0};
        }
        if (worker->service == NULL && free_slot == NULL)
            free_slot = worker;
    }
    return free_slot;
}

static int accept_client(const struct service *service)
{
    return accept4(service->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

/* False if the system is short of something, so that trying again at once would spin. */
static bool start_worker(struct service *service, struct worker *worker)
{
    int client = accept_client(service);
    if (client < 0)
        return errno == EAGAIN || errno == ECONNABORTED;
    *worker = (struct worker){.service = service, .client = client};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&worker->thread, &attributes, work, worker) != 0) {
        *worker = (struct worker){0};
        serve(service, client, service->stop_fd);
    }
    pthread_attr_destroy(&attributes);
    return true;
}

static void *accept_all(void *context)
{
    struct service *service = context;
    for (bool ready = true;;) {
        struct worker *slot = reap(service, false);
        struct pollfd fds[] = {
            {service->stop_fd, POLLIN, 0},
            {service->finished_fd, POLLIN, 0},
            {slot != NULL && ready ? service->listener : -1, POLLIN, 0},
        };
        poll(fds, COUNT_OF(fds), ready ? -1 : RETRY_MS);
        if (fds[0].revents != 0)
            break;
        ready = slot == NULL || fds[2].revents == 0 || start_worker(service, slot);
    }
    reap(service, true);
    /* A step may send its request and exit without waiting. That is evidence too. */
    for (int client; (client = accept_client(service)) >= 0 || errno == ECONNABORTED;)
        if (client >= 0)
            serve(service, client, service->stop_fd);
    return NULL;
}

/* Called in a thread that has all signals blocked, as the new ones then have. */
static enum status start(void *context, int listener, struct error *err)
{
    struct service *service = context;
    service->listener = listener;
    int code = fcntl(listener, F_SETFL, O_NONBLOCK) == 0 ? 0 : errno;
    if (code == 0)
        code = pthread_create(&service->acceptor, NULL, accept_all, service);
    service->started = code == 0;
    return code == 0 ? ST_OK : error_system(err, code, "start the proxy");
}

static void finish(struct service *service, struct sandbox_result *result)
{
    if (service->started) {
        eventfd_write(service->stop_fd, 1);
        pthread_join(service->acceptor, NULL);
    }
    const struct sandbox_evidence *refused = &service->refusals.evidence[SANDBOX_NETWORK];
    struct evidence_log log = {PTHREAD_MUTEX_INITIALIZER, result->evidence};
    for (size_t i = 0; i < refused->target_count; i++)
        evidence_add(&log, SANDBOX_NETWORK, &refused->targets[i]);
    result->evidence[SANDBOX_NETWORK].count += refused->unlisted;
    result->evidence[SANDBOX_NETWORK].unlisted += refused->unlisted;
    sandbox_result_free(&service->refusals);
    const int fds[] = {service->listener, service->stop_fd, service->finished_fd};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

enum status proxy_run(const struct proxy *proxy, struct sandbox *sandbox,
                      const struct sandbox_step *step, struct sandbox_result *result,
                      struct proxy_traffic *traffic, struct error *err)
{
    traffic->count = 0;
    if (proxy == NULL)
        return sandbox_run(sandbox, step, result, err);
    *result = (struct sandbox_result){0};
    struct service service = {
        .proxy = proxy,
        .listener = -1,
        .stop_fd = eventfd(0, EFD_CLOEXEC),
        .finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .traffic = traffic,
        .log = {PTHREAD_MUTEX_INITIALIZER, service.refusals.evidence},
    };
    struct sandbox_step served = *step;
    served.listener = (struct sandbox_listener){PROXY_PORT, start, &service};
    enum status st = service.stop_fd >= 0 && service.finished_fd >= 0
                         ? sandbox_run(sandbox, &served, result, err)
                         : error_system(err, errno, "start the proxy");
    finish(&service, result);
    return st;
}

/* The step's own servers are reached directly, under every name that is not listed. */
static void set_direct_hosts(struct proxy *proxy)
{
    static const char *const own[] = {"localhost", "127.0.0.1", "::1", "0.0.0.0"};
    struct buffer direct = {0};
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        bool listed = false;
        for (size_t j = 0; j < proxy->allowed.count; j++)
            listed |= strcmp(proxy->allowed.items[j].name, own[i]) == 0;
        if (!listed)
            buffer_printf(&direct, "%s%s", direct.len > 0 ? "," : "", own[i]);
    }
    strings_printf(&proxy->variables, "no_proxy=%s", buffer_str(&direct));
    strings_printf(&proxy->variables, "NO_PROXY=%s", buffer_str(&direct));
    proxy->variables.failed |= direct.failed;
    buffer_free(&direct);
}

static void set_variables(struct proxy *proxy)
{
    static const char *const proxies[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    static const char *const trust[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE",
                                        "NODE_EXTRA_CA_CERTS"};
    static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                          "/etc/pki/tls/certs/ca-bundle.crt"};
    for (size_t i = 0; i < COUNT_OF(proxies); i++)
        strings_printf(&proxy->variables, "%s=http://127.0.0.1:%d", proxies[i], PROXY_PORT);
    strings_add(&proxy->variables, "NODE_USE_ENV_PROXY=1");
    set_direct_hosts(proxy);
    size_t found = 0;
    while (found < COUNT_OF(bundles) && access(bundles[found], R_OK) != 0)
        found++;
    for (size_t i = 0; found < COUNT_OF(bundles) && i < COUNT_OF(trust); i++)
        strings_printf(&proxy->variables, "%s=%s", trust[i], bundles[found]);
}

enum status proxy_open(const char *const *hosts, size_t count, struct proxy **out,
                       struct error *err)
{
    *out = NULL;
    if (count == 0)
        return ST_OK;
    struct proxy *proxy = calloc(1, sizeof *proxy);
    if (proxy == NULL)
        return error_no_memory(err);
    proxy->allowed = (struct host_list){calloc(count, sizeof(struct host)), count};
    enum status st = proxy->allowed.items != NULL ? ST_OK : error_no_memory(err);
    for (size_t i = 0; st == ST_OK && i < count; i++)
        if (!host_parse(bytes_str(hosts[i]), &proxy->allowed.items[i]))
            st = error_set(err, ST_USAGE,
                           "--allow-host takes HOST or HOST:PORT, with no scheme, path or "
                           "wildcard, not \"%s\"",
                           hosts[i]);
    if (st == ST_OK)
        set_variables(proxy);
    if (st == ST_OK && proxy->variables.failed)
        st = error_no_memory(err);
    if (st == ST_OK)
        *out = proxy;
    else
        proxy_close(proxy);
    return st;
}

const char *const *proxy_variables(const struct proxy *proxy, size_t *count)
{
    *count = proxy == NULL ? 0 : proxy->variables.count;
    return proxy == NULL ? NULL : (const char *const *)proxy->variables.items;
}

void proxy_close(struct proxy *proxy)
{
    if (proxy == NULL)
        return;
    strings_free(&proxy->variables);
    free(proxy->allowed.items);
    free(proxy);
}
