/* An HTTP load on loopback, from one epoll thread. Each client keeps one connection, and sends its
 * next request when it has the reply to the last. Any reply but a 200 ends the program. */
#ifndef NIGHTLOG_BENCH_DRIVER_H
#define NIGHTLOG_BENCH_DRIVER_H

#include "base/options.h"

extern const struct option_spec driver_options[]; /* --clients and --milliseconds. */

struct load {
    /* A whole request, which lasts until that client's reply. An empty one ends the load. */
    struct bytes (*request)(void *context, size_t client);
    void (*reply)(void *context, size_t client, struct bytes body);
    void *context;
};

struct load_result {
    size_t requests;
    double seconds, cpu_seconds, p50_ms, p99_ms;
};

/* Drives the server of --log. Every request that was sent is answered before this returns. */
struct load_result driver_run(const struct options *options, const struct load *load);
void driver_print(const struct load_result *result, size_t operations_per_request);

#endif
