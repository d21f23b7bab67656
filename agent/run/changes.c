#include "run/changes.h"

#include "base/clock.h"
#include "base/disk.h"
#include "base/thread.h"
#include "core/blob.h"
#include "run/state.h"
#include "workspace/edits.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A server that writes its log all night must not fill the record, so each look that finds
 * something doubles the wait for the next. Every step resets it. */
#define FIRST_WAIT_MS 1000
#define LONGEST_WAIT_MS (10 * 60 * 1000)
#define REST_PER_LOOK 50 /* A look may have to walk the whole workspace. */

struct step_touches {
    uint64_t step;
    bool has_result;
    struct touched touched;
    struct step_touches *next;
};

struct run_changes {
    struct run *run;

    pthread_mutex_t touches_lock; /* For the next. Never held for long. */
    struct step_touches *steps;   /* Oldest first. */

    pthread_mutex_t lock; /* For the rest and the tracker, from a look until its commit is added. */
    struct sandbox *sandbox;
    _Atomic uint64_t turn;     /* That asked for what a wrapped agent changes itself. */
    struct edits_blobs blobs;  /* That the commit borrows. */
    struct error look_failure; /* The same. */
    pthread_t thread;
    pthread_cond_t wake;
    bool has_thread;
    bool closing;
    uint64_t wait_ms;
    uint64_t due_ms;
    struct error failure; /* Of the thread, until it is passed on. */
};

/* Adds it if it is missing. NULL without memory. */
static struct step_touches *touches_of(struct run_changes *changes, uint64_t step)
{
    struct step_touches **link = &changes->steps;
    while (*link != NULL && (*link)->step != step)
        link = &(*link)->next;
    if (*link == NULL && (*link = calloc(1, sizeof **link)) != NULL)
        **link = (struct step_touches){step, .has_result = step == 0};
    return *link;
}

void run_changes_touch(struct run_changes *changes, uint64_t step, enum sandbox_touch touch,
                       const char *path)
{
    static const enum touch touches[] = {[SANDBOX_TOUCH_ANYWHERE] = TOUCH_ANYWHERE,
                                         [SANDBOX_TOUCH_HELD] = TOUCH_HELD,
                                         [SANDBOX_TOUCH_PATH] = TOUCH_PATH,
                                         [SANDBOX_TOUCH_TREE] = TOUCH_TREE};
    if (changes == NULL)
        return;
    pthread_mutex_lock(&changes->touches_lock);
    struct step_touches *own = touches_of(changes, step);
    if (own != NULL) /* Otherwise the change is found at the end, as one that was not seen. */
        touched_add(&own->touched, path, touches[touch]);
    pthread_mutex_unlock(&changes->touches_lock);
}

struct claim {
    struct run_changes *changes;
    uint64_t step;
    const struct touched *touched;
};

/* A file that one step keeps open and another deletes was changed by the second. */
static bool is_another_steps(void *context, const char *path)
{
    const struct claim *claim = context;
    enum touch own = touched_reason(claim->touched, path);
    bool found = false;
    pthread_mutex_lock(&claim->changes->touches_lock);
    for (const struct step_touches *other = claim->changes->steps; other; other = other->next)
        found |= other->step != claim->step && touched_reason(&other->touched, path) > own;
    pthread_mutex_unlock(&claim->changes->touches_lock);
    return found;
}

/* A commit that does not fit on the disk would hold up all later ones. */
static enum status describe(struct run_changes *changes, const struct edits *edits,
                            const struct record *record, struct error *err)
{
    static const struct edits_limits usual = {2U << 20, 2U << 20, "the diff is over 2 MiB"};
    static const struct edits_limits least = {4096, 0, "the disk is full"};
    struct run *run = changes->run;
    struct edits_blobs *blobs = &changes->blobs;
    uint64_t bytes = RUN_BODY_BYTES;
    for (size_t i = 0; i < record->blob_count; i++)
        bytes += record->blobs[i].content.len;
    secrets_pause_counting(true); /* A secret in a file is the patch's to report. */
    bool fits =
        !disk_is_full(disk_measure(recorder_folder(run->recorder))) &&
        edits_describe(run->start.tracker, edits, run->secrets, &usual, blobs, err) == ST_OK &&
        blobs->list.len <= BLOB_MAX_CONTENT_BYTES &&
        recorder_reserve(run->recorder, bytes + blobs->list.len + blobs->diff.len, err) == ST_OK;
    enum status st = ST_OK;
    if (!fits) {
        edits_blobs_free(blobs);
        st = edits_describe(run->start.tracker, edits, run->secrets, &least, blobs, err);
    }
    secrets_pause_counting(false);
    return st;
}

/* Adds what the look finds to the record, and tells whether there is anything to record. A failure
 * is recorded too, and is no reason to end the run: the patch does not depend on this. */
static bool attach(struct run_changes *changes, const struct tracker_look *look,
                   struct record *record, bool *failed)
{
    struct edits edits;
    struct error err;
    enum status st = tracker_take(changes->run->start.tracker, look, &edits, &err);
    bool found = edits.count > 0;
    if (found)
        st = describe(changes, &edits, record, &err);
    edits_free(&edits);
    *failed = st != ST_OK;
    if (*failed) {
        changes->look_failure = err;
        record_quote(record, FIELD_CHANGES_ERROR, bytes_str(changes->look_failure.message));
    }
    if (*failed || !found)
        return *failed;
    fields_int(&record->body, FIELD_CHANGED, (int64_t)changes->blobs.changed);
    fields_int(&record->body, FIELD_IGNORED, (int64_t)changes->blobs.ignored);
    record_attach_verbatim(record, BLOB_NAME_CHANGES, buffer_view(&changes->blobs.list));
    record_attach_verbatim(record, BLOB_NAME_DIFF, buffer_view(&changes->blobs.diff));
    return true;
}

/* The tracer sees a file opened, but not written. So the files that are still open are noted for
 * the next look, before this one reads them: a write that comes later is then found later. */
static bool attach_step(struct run_changes *changes, uint64_t step, struct record *record)
{
    struct touched touched = {0};
    pthread_mutex_lock(&changes->touches_lock);
    struct step_touches *own = touches_of(changes, step);
    if (own != NULL) {
        touched = own->touched;
        *own = (struct step_touches){step, .has_result = true, .next = own->next};
    }
    pthread_mutex_unlock(&changes->touches_lock);
    if (touched_is_empty(&touched))
        return false;
    if (changes->sandbox != NULL)
        sandbox_report_open_files(changes->sandbox);
    struct claim claim = {changes, step, &touched};
    bool failed;
    bool found =
        attach(changes, &(struct tracker_look){&touched, is_another_steps, .context = &claim},
               record, &failed);
    if (failed && strcmp(record->kind, KIND_CHANGES) != 0) /* One more try, and one at the end. */
        run_changes_touch(changes, step, SANDBOX_TOUCH_ANYWHERE, "");
    touched_free(&touched);
    return found;
}

static enum status add_commit(struct run_changes *changes, struct record *record, struct error *err)
{
    enum status st = recorder_add(changes->run->recorder, record, NULL, err);
    edits_blobs_free(&changes->blobs);
    return st;
}

/* The first step from `*step` on that has its result and has touched something since. */
static bool find_next_step(struct run_changes *changes, uint64_t *step)
{
    uint64_t least = UINT64_MAX;
    pthread_mutex_lock(&changes->touches_lock);
    for (const struct step_touches *own = changes->steps; own != NULL; own = own->next)
        if (own->step >= *step && own->has_result && !touched_is_empty(&own->touched))
            least = MIN(least, own->step);
    pthread_mutex_unlock(&changes->touches_lock);
    *step = least;
    return least != UINT64_MAX;
}

static enum status catch_up(struct run_changes *changes, bool *found, struct error *err)
{
    enum status st = ST_OK;
    *found = false;
    for (uint64_t step = 0; st == ST_OK && find_next_step(changes, &step); step++) {
        struct record record = {.kind = KIND_CHANGES};
        if (!attach_step(changes, step, &record))
            continue;
        *found = true;
        uint64_t turn = changes->turn;
        if (step > 0 || turn > 0)
            fields_int(&record.body, step > 0 ? FIELD_STEP : FIELD_TURN,
                       (int64_t)(step > 0 ? step : turn));
        st = add_commit(changes, &record, err);
    }
    return st;
}

static void reset_wait(struct run_changes *changes)
{
    changes->wait_ms = FIRST_WAIT_MS;
    changes->due_ms = clock_steady_ms() + FIRST_WAIT_MS;
    pthread_cond_signal(&changes->wake);
}

enum status run_changes_catch_up(struct run_changes *changes, struct error *err)
{
    if (changes == NULL)
        return ST_OK;
    bool found;
    pthread_mutex_lock(&changes->lock);
    enum status st = catch_up(changes, &found, err);
    if (st == ST_OK && changes->failure.status != ST_OK)
        st = (*err = changes->failure).status;
    changes->failure.status = ST_OK;
    pthread_mutex_unlock(&changes->lock);
    return st;
}

/* A commit that cannot be synced now stays in memory, and goes with the next. */
static void *watch_background(void *context)
{
    struct run_changes *changes = context;
    pthread_mutex_lock(&changes->lock);
    while (!changes->closing) {
        if (thread_wait_until(&changes->wake, &changes->lock, changes->due_ms) ||
            clock_steady_ms() < changes->due_ms)
            continue;
        bool found = false;
        struct error err;
        uint64_t began_ms = clock_steady_ms();
        if (changes->sandbox != NULL && catch_up(changes, &found, &err) != ST_OK)
            changes->failure = err;
        else if (found && run_save(changes->run, &err) == ST_OK)
            changes->wait_ms = MIN(changes->wait_ms * 2, LONGEST_WAIT_MS);
        else if (found)
            changes->wait_ms = LONGEST_WAIT_MS;
        uint64_t now = clock_steady_ms();
        changes->due_ms = now + MAX(changes->wait_ms, (now - began_ms) * REST_PER_LOOK);
    }
    pthread_mutex_unlock(&changes->lock);
    return NULL;
}

static void forget_step(struct run_changes *changes, uint64_t step)
{
    pthread_mutex_lock(&changes->touches_lock);
    for (struct step_touches **link = &changes->steps, *own; (own = *link); link = &own->next) {
        if (own->step == step && touched_is_empty(&own->touched)) {
            *link = own->next;
            free(own);
            break;
        }
    }
    pthread_mutex_unlock(&changes->touches_lock);
}

bool run_changes_attach(struct run_changes *changes, uint64_t step, bool runs_on,
                        struct record *record)
{
    if (changes == NULL)
        return false;
    pthread_mutex_lock(&changes->lock);
    bool changed = attach_step(changes, step, record) && changes->blobs.changed > 0;
    reset_wait(changes);
    if (!runs_on)
        forget_step(changes, step);
    else if (!changes->has_thread) /* Without it, the next step still catches up. */
        changes->has_thread = thread_start(&changes->thread, 0, watch_background, changes) == 0;
    return changed;
}

void run_changes_release(struct run_changes *changes)
{
    if (changes == NULL)
        return;
    edits_blobs_free(&changes->blobs);
    pthread_mutex_unlock(&changes->lock);
}

void run_changes_set_turn(struct run_changes *changes, uint64_t turn)
{
    if (changes != NULL)
        changes->turn = turn;
}

void run_changes_set_sandbox(struct run_changes *changes, struct sandbox *sandbox)
{
    if (changes == NULL)
        return;
    pthread_mutex_lock(&changes->lock);
    changes->sandbox = sandbox;
    pthread_mutex_unlock(&changes->lock);
}

/* For changes that are no step's. `origin` is the field that says whose they are. */
static enum status record_stepless(struct run_changes *changes, struct tracker_look look,
                                   const char *origin, struct error *err)
{
    struct record record = {.kind = KIND_CHANGES};
    enum status st = ST_OK;
    bool failed;
    pthread_mutex_lock(&changes->lock);
    if (attach(changes, &look, &record, &failed)) {
        fields_bool(&record.body, origin, true);
        st = add_commit(changes, &record, err);
    }
    pthread_mutex_unlock(&changes->lock);
    return st;
}

enum status run_changes_record_carried(struct run_changes *changes, const struct strings *paths,
                                       struct error *err)
{
    struct touched touched = {0};
    for (size_t i = 0; i < paths->count; i++)
        touched_add(&touched, paths->items[i], TOUCH_PATH);
    enum status st =
        record_stepless(changes, (struct tracker_look){.touched = &touched}, FIELD_CARRIED, err);
    touched_free(&touched);
    return st;
}

enum status run_changes_record_unseen(struct run_changes *changes, struct tree *listing,
                                      struct error *err)
{
    if (changes == NULL)
        return ST_OK;
    struct tracker_look look = {.touched = &(struct touched){.anywhere = true}};
    struct error again; /* The look lists the copy itself then, and records its failure. */
    if (tracker_list(changes->run->start.tracker, listing, &again) == ST_OK)
        look.listing = listing;
    else
        tree_free(listing);
    return record_stepless(changes, look, FIELD_UNSEEN, err);
}

enum status run_changes_open(struct run *run, struct error *err)
{
    struct run_changes *changes = run->changes = calloc(1, sizeof *changes);
    if (changes == NULL)
        return error_no_memory(err);
    changes->run = run;
    pthread_mutex_init(&changes->touches_lock, NULL);
    pthread_mutex_init(&changes->lock, NULL);
    pthread_cond_init(&changes->wake, NULL);
    return ST_OK;
}

void run_changes_close(struct run_changes *changes)
{
    if (changes == NULL)
        return;
    pthread_mutex_lock(&changes->lock);
    changes->closing = true;
    pthread_cond_signal(&changes->wake);
    pthread_mutex_unlock(&changes->lock);
    if (changes->has_thread)
        pthread_join(changes->thread, NULL);
    for (struct step_touches *own; (own = changes->steps) != NULL; free(own)) {
        changes->steps = own->next;
        touched_free(&own->touched);
    }
    free(changes);
}
