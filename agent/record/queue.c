#include "record/queue.h"

#include "base/thread.h"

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
    pthread_cond_signal(&queue->has_item);
    pthread_mutex_unlock(&queue->lock);
}

struct queue_item *event_queue_take(struct event_queue *queue, uint64_t deadline_ms)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->first == NULL && thread_wait_until(&queue->has_item, &queue->lock, deadline_ms))
        continue;
    struct queue_item *item = queue->first;
    if (item != NULL) {
        queue->first = item->next;
        queue->bytes -= item->bytes;
        pthread_cond_broadcast(&queue->has_room);
    }
    pthread_mutex_unlock(&queue->lock);
    return item;
}
