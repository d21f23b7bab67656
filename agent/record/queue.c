#include "record/queue.h"

#include "base/clock.h"
#include "base/thread.h"

#include <sys/param.h>

void event_queue_init(struct event_queue *queue, size_t max_bytes)
{
    *queue = (struct event_queue){.max_bytes = max_bytes};
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->has_item, NULL);
    pthread_cond_init(&queue->has_room, NULL);
}

void event_queue_put(struct event_queue *queue, struct queue_item *item)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->bytes >= queue->max_bytes)
        pthread_cond_wait(&queue->has_room, &queue->lock);
    item->next = NULL;
    *(queue->first != NULL ? &queue->last->next : &queue->first) = item;
    queue->last = item;
    queue->bytes += item->bytes;
    bool wakes = !(queue->in_burst && item->can_wait && queue->bytes < queue->max_bytes / 2);
    pthread_mutex_unlock(&queue->lock);
    if (wakes)
        pthread_cond_signal(&queue->has_item);
}

struct queue_item *event_queue_take(struct event_queue *queue, uint64_t deadline_ms)
{
    pthread_mutex_lock(&queue->lock);
    if (queue->first == NULL && queue->in_burst) {
        thread_wait_until(&queue->has_item, &queue->lock,
                          MIN(deadline_ms, clock_steady_ms() + QUEUE_NAP_MS));
        queue->in_burst = false;
    }
    while (queue->first == NULL && thread_wait_until(&queue->has_item, &queue->lock, deadline_ms))
        continue;
    struct queue_item *item = queue->first;
    if (item != NULL) {
        queue->first = item->next;
        queue->bytes -= item->bytes;
        queue->in_burst = item->can_wait;
        pthread_cond_broadcast(&queue->has_room);
    }
    pthread_mutex_unlock(&queue->lock);
    return item;
}
