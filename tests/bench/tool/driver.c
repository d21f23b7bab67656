#include "bench/tool/driver.h"

#include "bench/tool/util.h"
#include "core/buffer.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define SILENCE_MS 60000
#define LENGTH_HEADER "\r\nContent-Length: "

const struct option_spec driver_options[] = {
    {"clients", "N", "connections", 0},
    {"milliseconds", "N", "send no request after so long", 0},
    {0},
};

struct client {
    int fd;
    struct bytes unsent;
    bool waits_to_send;
    double sent_at;
    size_t received;
    char reply[8192];
};

struct driver {
    const struct load *load;
    struct client *clients;
    int epoll;
    size_t in_flight;
    double deadline;
    struct buffer latencies; /* Doubles, in seconds. */
};

static int connect_to(const char *url)
{
    struct bytes rest = bytes_str(url);
    uint64_t port;
    if (!bytes_skip_prefix(&rest, "http://127.0.0.1:") || !bytes_to_u64(rest, &port) ||
        port > UINT16_MAX)
        die("--log must be http://127.0.0.1:PORT");
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0)
        die("connect to %s: %s", url, strerror(errno));
    return fd;
}

static void watch(const struct driver *driver, size_t i, int operation)
{
    const struct client *client = &driver->clients[i];
    struct epoll_event event = {client->waits_to_send ? EPOLLOUT : EPOLLIN, {.u64 = i}};
    if (epoll_ctl(driver->epoll, operation, client->fd, &event) != 0)
        die("epoll_ctl: %s", strerror(errno));
}

static void send_more(struct driver *driver, size_t i)
{
    struct client *client = &driver->clients[i];
    struct bytes sent;
    ssize_t n = send(client->fd, client->unsent.ptr, client->unsent.len, MSG_DONTWAIT);
    if (n < 0 ? errno != EAGAIN : !bytes_take(&client->unsent, (size_t)n, &sent))
        die("send: %s", strerror(errno));
    if (client->waits_to_send != (client->unsent.len > 0)) {
        client->waits_to_send = !client->waits_to_send;
        watch(driver, i, EPOLL_CTL_MOD);
    }
}

static void begin_request(struct driver *driver, size_t i, double now)
{
    struct client *client = &driver->clients[i];
    if (now >= driver->deadline)
        return;
    client->unsent = driver->load->request(driver->load->context, i);
    if (client->unsent.len == 0) { /* The rest would be a load with fewer clients. */
        driver->deadline = now;
        return;
    }
    client->sent_at = now;
    client->received = 0;
    driver->in_flight++;
    send_more(driver, i);
}

/* False until the reply is whole. */
static bool take_reply(const struct client *client, struct bytes *body)
{
    const char *end = strstr(client->reply, "\r\n\r\n");
    if (end == NULL)
        return false;
    const char *length = strstr(client->reply, LENGTH_HEADER);
    if (length == NULL || length > end)
        die("a reply has no length: %s", client->reply);
    *body = bytes_of(end + 4, client->received - (size_t)(end + 4 - client->reply));
    if (body->len < strtoul(length + strlen(LENGTH_HEADER), NULL, 10))
        return false;
    if (strncmp(client->reply, "HTTP/1.1 200 ", 13) != 0)
        die("%.12s: %.*s", client->reply, BYTES_ARG(*body));
    return true;
}

static void receive(struct driver *driver, size_t i)
{
    struct client *client = &driver->clients[i];
    struct bytes body;
    ssize_t n = recv(client->fd, client->reply + client->received,
                     sizeof client->reply - 1 - client->received, 0);
    if (n <= 0)
        die("receive: %s", n < 0 ? strerror(errno) : "closed, or the reply is too long");
    client->received += (size_t)n;
    client->reply[client->received] = '\0';
    if (!take_reply(client, &body))
        return;
    double now = seconds_on(CLOCK_MONOTONIC), latency = now - client->sent_at;
    buffer_append(&driver->latencies, bytes_of(&latency, sizeof latency));
    driver->in_flight--;
    driver->load->reply(driver->load->context, i, body);
    begin_request(driver, i, now);
}

static void drive(struct driver *driver)
{
    while (driver->in_flight > 0) {
        struct epoll_event events[512];
        int ready = epoll_wait(driver->epoll, events, COUNT_OF(events), SILENCE_MS);
        if (ready == 0 || (ready < 0 && errno != EINTR))
            die("%zu requests got no reply", driver->in_flight);
        for (int e = 0; e < ready; e++) {
            size_t i = events[e].data.u64;
            if (driver->clients[i].waits_to_send)
                send_more(driver, i);
            else
                receive(driver, i);
        }
    }
}

static int compare_doubles(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void summarize(struct buffer *latencies, struct load_result *result)
{
    double *sorted = (double *)latencies->ptr;
    result->requests = latencies->len / sizeof *sorted;
    if (latencies->failed || result->requests == 0)
        die("nothing was measured");
    qsort(sorted, result->requests, sizeof *sorted, compare_doubles);
    result->p50_ms = 1e3 * sorted[result->requests / 2];
    result->p99_ms = 1e3 * sorted[result->requests * 99 / 100];
}

struct load_result driver_run(const struct options *options, const struct load *load)
{
    size_t count = required_count(options, "clients");
    struct driver driver = {.load = load,
                            .clients = allocate(count, sizeof *driver.clients),
                            .epoll = epoll_create1(0)};
    for (size_t i = 0; i < count; i++) {
        driver.clients[i].fd = connect_to(required_text(options, "log"));
        watch(&driver, i, EPOLL_CTL_ADD);
    }
    double start = seconds_on(CLOCK_MONOTONIC), cpu_start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    driver.deadline = start + (double)required_count(options, "milliseconds") / 1e3;
    for (size_t i = 0; i < count; i++)
        begin_request(&driver, i, seconds_on(CLOCK_MONOTONIC));
    drive(&driver);
    struct load_result result = {.seconds = seconds_on(CLOCK_MONOTONIC) - start,
                                 .cpu_seconds = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_start};
    summarize(&driver.latencies, &result);
    for (size_t i = 0; i < count; i++)
        close(driver.clients[i].fd);
    close(driver.epoll);
    free(driver.clients);
    buffer_free(&driver.latencies);
    return result;
}

void driver_print(const struct load_result *result, size_t operations_per_request)
{
    size_t operations = result->requests * operations_per_request;
    printf("{\"operations\": %zu, \"seconds\": %f, \"client_cpu_us\": %f, \"p50_ms\": %f, "
           "\"p99_ms\": %f}\n",
           operations, result->seconds, 1e6 * result->cpu_seconds / (double)operations,
           result->p50_ms, result->p99_ms);
}
