#include "sandbox/observe/endpoints.h"

#include "sandbox/kernel.h"

#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Room for a busy test suite to use every ephemeral port, within some tens of megabytes. */
#define MAX_SERVED 131072
#define MAX_HELD 4096
#define KEY_SIZE 256 /* Longer ones are cut. */

/* Either a key that is served, whose attempt has no target, or one step's attempts on one target.
 */
struct endpoint {
    char key[KEY_SIZE];
    uint64_t step;
    struct sandbox_attempt attempt;
    struct endpoint *next;
};

static int compare(const void *left, const void *right)
{
    const struct endpoint *a = left;
    const struct endpoint *b = right;
    int order = strcmp(a->key, b->key);
    if (order != 0 || !a->attempt.target || !b->attempt.target)
        return order != 0 ? order : !a->attempt.target - !b->attempt.target;
    if (a->step != b->step)
        return a->step < b->step ? -1 : 1;
    return strcmp(a->attempt.target, b->attempt.target);
}

static struct endpoint *find(struct endpoints *endpoints, const char *key, uint64_t step,
                             const char *target)
{
    struct endpoint wanted = {.step = step, .attempt.target = target};
    snprintf(wanted.key, sizeof wanted.key, "%s", key);
    struct endpoint **found = tfind(&wanted, &endpoints->tree, compare);
    return found ? *found : NULL;
}

static void endpoint_free(void *node)
{
    struct endpoint *endpoint = node;
    attempt_free(&endpoint->attempt);
    free(endpoint);
}

static struct endpoint *add(struct endpoints *endpoints, const char *key, uint64_t step,
                            const struct sandbox_attempt *attempt)
{
    struct endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint)
        return NULL;
    snprintf(endpoint->key, sizeof endpoint->key, "%s", key);
    endpoint->step = step;
    if ((!attempt || attempt_copy(&endpoint->attempt, attempt)) &&
        tsearch(endpoint, &endpoints->tree, compare))
        return endpoint;
    endpoint_free(endpoint);
    return NULL;
}

void endpoints_serve(struct endpoints *endpoints, const char *key)
{
    if (endpoints->served_count < MAX_SERVED && !find(endpoints, key, 0, NULL) &&
        add(endpoints, key, 0, NULL))
        endpoints->served_count++;
}

bool endpoints_repeat(struct endpoints *endpoints, const char *key, uint64_t step,
                      const char *target)
{
    if (find(endpoints, key, 0, NULL))
        return true;
    struct endpoint *held = find(endpoints, key, step, target);
    if (held)
        held->attempt.count++;
    return held;
}

bool endpoints_hold(struct endpoints *endpoints, const char *key, uint64_t step,
                    const struct sandbox_attempt *attempt)
{
    struct endpoint *held =
        endpoints->held_count < MAX_HELD ? add(endpoints, key, step, attempt) : NULL;
    if (!held)
        return false;
    held->next = endpoints->newest_held;
    endpoints->newest_held = held;
    endpoints->held_count++;
    return true;
}

void endpoints_report(struct endpoints *endpoints, uint64_t step, const struct sandbox_sink *sink)
{
    struct endpoint *oldest = NULL; /* Moving them over reverses their order. */
    for (struct endpoint **link = &endpoints->newest_held, *held; (held = *link);) {
        if (held->step != step) {
            link = &held->next;
            continue;
        }
        *link = held->next;
        held->next = oldest;
        oldest = held;
    }
    while (oldest) {
        struct endpoint *held = oldest;
        oldest = held->next;
        if (!find(endpoints, held->key, 0, NULL))
            sink_report(sink, step, SANDBOX_NETWORK, &held->attempt);
        tdelete(held, &endpoints->tree, compare);
        endpoint_free(held);
        endpoints->held_count--;
    }
}

void endpoints_free(struct endpoints *endpoints)
{
    tdestroy(endpoints->tree, endpoint_free);
    *endpoints = (struct endpoints){0};
}

/* A line of /proc/net/tcp begins "0: 0100007F:1F90 00000000:0000 0A": the local and the remote
 * address, and the state. Only a socket that waits for anyone has a remote port of 0. */
static bool lists_listener(const char *table, uint16_t port)
{
    struct buffer text = {0};
    char local_port[8];
    snprintf(local_port, sizeof local_port, "%04X", port);
    kernel_read(&text, AT_FDCWD, "/proc/self/net/%s", table);
    bool found = false;
    struct bytes rest = buffer_view(&text), line, number, address, local, remote;
    while (!found && bytes_take_line(&rest, &line))
        found = bytes_take_until(&line, ':', &number) && bytes_take_until(&line, ':', &address) &&
                bytes_take_until(&line, ' ', &local) && bytes_take_until(&line, ':', &address) &&
                bytes_take_until(&line, ' ', &remote) && bytes_is(local, local_port) &&
                bytes_is(remote, "0000");
    buffer_free(&text);
    return found;
}

bool endpoints_host_listens(bool datagram, uint16_t port)
{
    return lists_listener(datagram ? "udp" : "tcp", port) ||
           lists_listener(datagram ? "udp6" : "tcp6", port);
}
