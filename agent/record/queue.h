/* A bounded queue from any number of threads to one. */
#ifndef NIGHTLOG_RECORD_QUEUE_H
#define NIGHTLOG_RECORD_QUEUE_H

#include "core/error.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define QUEUE_NAP_MS 20

struct queue_item { /* The first member of whatever is queued. */
    struct queue_item *next;
    size_t bytes;  /* The memory that it holds. */
    bool can_wait; /* For QUEUE_NAP_MS, so that a burst of such items wakes the taker seldom. */
};

struct event_queue {
    pthread_mutex_t lock;
    pthread_cond_t has_item;
    pthread_cond_t has_room;
    struct queue_item *first;
    struct queue_item *last;
    size_t bytes;
    size_t max_bytes;
    bool in_burst; /* The last item taken could wait, and the taker has not napped since. */
};

void event_queue_init(struct event_queue *queue, size_t max_bytes);
/* Waits while the queue holds max_bytes or more. */
void event_queue_put(struct event_queue *queue, struct queue_item *item);
/* The oldest item, or NULL if none has come by that time of clock_steady_ms(), which may be
 * UINT64_MAX. */
struct queue_item *event_queue_take(struct event_queue *queue, uint64_t deadline_ms);

#endif
