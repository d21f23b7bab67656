#include "sandbox/observe/endpoints.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Room for a busy test suite to use every ephemeral port, within some tens of megabytes. */
#define MAX_SERVED 131072
#define MAX_HELD 4096
#define KEY_SIZE 256 /* Longer ones are cut. */

/* Either a key that is served, whose attempt has no target, or the held attempts on one target. */
struct endpoint {
    char key[KEY_SIZE];
    struct sandbox_attempt attempt;
    struct endpoint *newer;
};

static int compare(const void *left, const void *right)
{
    const struct endpoint *a = left;
    const struct endpoint *b = right;
    int order = strcmp(a->key, b->key);
    if (order != 0 || !a->attempt.target || !b->attempt.target)
        return order != 0 ? order : !a->attempt.target - !b->attempt.target;
    return strcmp(a->attempt.target, b->attempt.target);
}

static struct endpoint *find(struct endpoints *endpoints, const char *key, const char *target)
{
    struct endpoint wanted = {.attempt.target = target};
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

static struct endpoint *add(struct endpoints *endpoints, const char *key,
                            const struct sandbox_attempt *attempt)
{
    struct endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint)
        return NULL;
    snprintf(endpoint->key, sizeof endpoint->key, "%s", key);
    if ((!attempt || attempt_copy(&endpoint->attempt, attempt)) &&
        tsearch(endpoint, &endpoints->tree, compare))
        return endpoint;
    endpoint_free(endpoint);
    return NULL;
}

void endpoints_serve(struct endpoints *endpoints, const char *key)
{
    if (endpoints->served_count < MAX_SERVED && !find(endpoints, key, NULL) &&
        add(endpoints, key, NULL))
        endpoints->served_count++;
}

bool endpoints_repeat(struct endpoints *endpoints, const char *key, const char *target)
{
    if (find(endpoints, key, NULL))
        return true;
    struct endpoint *held = find(endpoints, key, target);
    if (held)
        held->attempt.count++;
    return held;
}

bool endpoints_hold(struct endpoints *endpoints, const char *key,
                    const struct sandbox_attempt *attempt)
{
    struct endpoint *held = endpoints->held_count < MAX_HELD ? add(endpoints, key, attempt) : NULL;
    if (!held)
        return false;
    *(endpoints->newest ? &endpoints->newest->newer : &endpoints->oldest) = held;
    endpoints->newest = held;
    endpoints->held_count++;
    return true;
}

void endpoints_settle(struct endpoints *endpoints, struct evidence_log *log)
{
    for (const struct endpoint *held = endpoints->oldest; held; held = held->newer)
        if (!find(endpoints, held->key, NULL))
            evidence_add(log, SANDBOX_NETWORK, &held->attempt);
    tdestroy(endpoints->tree, endpoint_free);
    *endpoints = (struct endpoints){0};
}
