#include "log/sequencer.h"

#include "base/clock.h"
#include "base/thread.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

struct sequencer {
    struct log *log;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t filled;
    struct submission *first, *last;
    bool busy; /* A thread has the turn, and alone may change the log. */
    bool stopping;
};

/* The caller holds the lock. */
static struct submission *take_group(struct sequencer *sequencer)
{
    struct submission *first = sequencer->first, *last = NULL;
    size_t commits = 0, bytes = 0;
    while (sequencer->first != NULL && commits < LOG_GROUP_COMMITS && bytes < LOG_GROUP_BYTES) {
        last = sequencer->first;
        sequencer->first = last->next;
        commits += last->request.count;
        bytes += last->request_bytes;
    }
    if (last != NULL)
        last->next = NULL;
    return first;
}

/* The caller holds the lock, and nobody has the turn. */
static void take_turn(struct sequencer *sequencer)
{
    struct submission *group = take_group(sequencer);
    sequencer->busy = true;
    pthread_mutex_unlock(&sequencer->lock);
    if (group != NULL)
        log_commit(sequencer->log, group);
    for (struct submission *next; group != NULL; group = next) {
        next = group->next;
        group->finish(group);
    }
    log_maintain(sequencer->log);
    pthread_mutex_lock(&sequencer->lock);
    sequencer->busy = false;
}

static void *sequence(void *context)
{
    struct sequencer *sequencer = context;
    pthread_mutex_lock(&sequencer->lock);
    for (bool done = false; !done;) {
        uint64_t until_ms = clock_steady_ms() + LOG_MAINTAIN_MS;
        if (sequencer->busy || (sequencer->first == NULL && !sequencer->stopping))
            thread_wait_until(&sequencer->filled, &sequencer->lock, until_ms);
        if (sequencer->busy)
            continue;
        done = sequencer->stopping && sequencer->first == NULL;
        take_turn(sequencer);
    }
    pthread_mutex_unlock(&sequencer->lock);
    return NULL;
}

enum status sequencer_start(struct log *log, struct sequencer **out, struct error *err)
{
    struct sequencer *sequencer = *out = malloc(sizeof *sequencer);
    if (sequencer == NULL)
        return error_no_memory(err);
    *sequencer = (struct sequencer){
        .log = log, .lock = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER};
    int code = pthread_create(&sequencer->thread, NULL, sequence, sequencer);
    if (code == 0)
        return ST_OK;
    free(sequencer);
    *out = NULL;
    return error_system(err, code, "start the sequencer");
}

void sequencer_submit(struct sequencer *sequencer, struct submission *submission, bool alone)
{
    submission->next = NULL;
    pthread_mutex_lock(&sequencer->lock);
    *(sequencer->first == NULL ? &sequencer->first : &sequencer->last->next) = submission;
    sequencer->last = submission;
    if (alone && !sequencer->busy)
        take_turn(sequencer);
    bool wakes = !sequencer->busy && sequencer->first != NULL;
    pthread_mutex_unlock(&sequencer->lock);
    if (wakes)
        pthread_cond_signal(&sequencer->filled);
}

void sequencer_stop(struct sequencer *sequencer)
{
    if (sequencer == NULL)
        return;
    pthread_mutex_lock(&sequencer->lock);
    sequencer->stopping = true;
    pthread_cond_signal(&sequencer->filled);
    pthread_mutex_unlock(&sequencer->lock);
    pthread_join(sequencer->thread, NULL);
    free(sequencer);
}
