#include "run/events.h"

#include "base/clock.h"
#include "base/thread.h"
#include "record/queue.h"
#include "run/cancel.h"
#include "run/changes.h"
#include "run/evidence.h"
#include "run/exchanges.h"
#include "run/outcome.h"
#include "run/programs.h"
#include "run/room.h"

#include <inttypes.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define QUEUE_BYTES (1U << 20)
#define RESULT_DELAY_MS 300
#define FULL_DISK_WAIT_MS 5000
#define FULL_DISK_PAUSE_MS 100

struct step_end {
    struct record *result;
    bool runs_on;
    struct hash *id;
    struct error *err;
    enum status status;
};

struct event {
    struct queue_item item;
    enum {
        EVENT_ATTEMPT, /* These are from the sandbox, and are freed once they are handled. */
        EVENT_REACH,
        EVENT_PROGRAM,
        EVENT_PROGRAM_END,
        EVENT_BACKGROUND,
        EVENT_SAVE,  /* So is this, from any thread. */
        EVENT_FLUSH, /* The rest are from the run's thread, which waits for them to be handled. */
        EVENT_END_STEP,
        EVENT_CLOSE,
    } kind;
    uint64_t step;
    enum sandbox_class class;
    struct sandbox_attempt attempt;
    struct sandbox_program *program;
    uint64_t program_id;
    int wait_status;
    struct sandbox_background *background;
    struct strings *stopped;
    struct step_end *end;
};

struct step_tallies {
    uint64_t step;
    struct tally classes[SANDBOX_CLASS_COUNT];
    /* The hosts that it has reached. Its result lists them, so they need a commit of their own only
     * if that does not come at once. */
    struct strings hosts;
    size_t hosts_recorded;
    uint64_t hosts_due_ms;
    struct programs programs;
    bool has_result;
    struct sandbox_background
        *background; /* It may come before the result, which it must follow. */
    struct step_tallies *next;
};

struct events {
    struct run *run;
    struct event_queue queue;
    pthread_t thread;
    sem_t handled;

    pthread_mutex_t lock; /* For the next two. */
    struct sandbox *sandbox;
    struct error failure;

    /* The thread's own. */
    struct step_tallies *steps; /* Of those that may have more to report. */
    uint64_t save_due_ms;       /* UINT64_MAX while nothing waits to be synced. */
};

static void fail(struct events *events, const struct error *err)
{
    pthread_mutex_lock(&events->lock);
    if (events->failure.status == ST_OK)
        error_format(&events->failure, err->status,
                     "the sandbox was stopped, as what it did could not be recorded: %s",
                     err->message);
    if (events->sandbox != NULL)
        sandbox_halt(events->sandbox);
    pthread_mutex_unlock(&events->lock);
}

static void fail_for_memory(struct events *events)
{
    fail(events, &(struct error){ST_IO, "out of memory"});
}

enum status events_failure(struct events *events, struct error *err)
{
    pthread_mutex_lock(&events->lock);
    enum status st = events->failure.status;
    if (st != ST_OK)
        *err = events->failure;
    pthread_mutex_unlock(&events->lock);
    return st;
}

/* While this waits for room the queue fills, and then the steps wait too. Commits that were added
 * stay in memory even if it gives up, and are spooled with the seal. */
static void save(struct events *events)
{
    if (clock_steady_ms() < events->save_due_ms)
        return;
    events->save_due_ms = UINT64_MAX;
    struct error err;
    bool may_wait = events_failure(events, &err) == ST_OK;
    uint64_t deadline_ms = clock_steady_ms() + FULL_DISK_WAIT_MS;
    enum status st;
    while ((st = run_save(events->run, &err)) == ST_FULL && may_wait && !cancel_requested() &&
           clock_steady_ms() < deadline_ms) {
        room_after_step(events->run);
        clock_sleep_ms(FULL_DISK_PAUSE_MS);
    }
    if (st != ST_OK)
        fail(events, &err);
}

/* In the order of the classes, as a step's rows then are if it is short. */
static void record_pending(struct events *events, struct step_tallies *tallies, bool repeats_too)
{
    uint64_t now = clock_steady_ms();
    for (struct tally *tally = tallies->classes; tally < tallies->classes + SANDBOX_CLASS_COUNT;
         tally++) {
        if (tally->pending.count == 0 ||
            !(repeats_too || tally->pending.has_news || tally->due_ms <= now))
            continue;
        struct hash id;
        struct error err;
        if (evidence_of_tally(events->run, tally, &id, &err) == ST_OK) {
            tally_mark_recorded(tally, &id, now);
            events->save_due_ms = 0;
        } else {
            tally->due_ms = UINT64_MAX; /* It is tried again when the step ends. */
            fail(events, &err);
        }
    }
}

static uint64_t due_ms(const struct step_tallies *tallies)
{
    uint64_t due = tallies->hosts_due_ms;
    for (size_t i = 0; i < SANDBOX_CLASS_COUNT; i++)
        due = MIN(due, tallies->classes[i].due_ms);
    return due;
}

static void record_hosts(struct events *events, struct step_tallies *tallies)
{
    struct error err;
    if (outcome_record_reached(events->run, tallies->step,
                               strings_view(&tallies->hosts) + tallies->hosts_recorded,
                               &err) != ST_OK)
        fail(events, &err);
    tallies->hosts_recorded = tallies->hosts.count;
    tallies->hosts_due_ms = UINT64_MAX;
    events->save_due_ms = 0;
}

/* Signs the record with the programs that are pending. `tallies` may be NULL. */
static enum status add_with_programs(struct events *events, struct step_tallies *tallies,
                                     struct record *record, struct hash *id, struct error *err)
{
    struct buffer batch = {0};
    if (tallies != NULL)
        programs_attach(&tallies->programs, record, &batch);
    enum status st = recorder_add(events->run->recorder, record, id, err);
    buffer_free(&batch);
    return st;
}

static void record_programs(struct events *events, struct step_tallies *tallies)
{
    struct record record = {.kind = KIND_PROGRAMS};
    struct error err;
    if (tallies->step > 0)
        fields_int(&record.body, FIELD_STEP, (int64_t)tallies->step);
    if (add_with_programs(events, tallies, &record, NULL, &err) != ST_OK)
        fail(events, &err);
    tallies->programs.disk_is_short = room_is_short(events->run);
    events->save_due_ms = 0;
}

/* Returns when more will be due. */
static uint64_t record_due(struct events *events)
{
    uint64_t next_ms = UINT64_MAX;
    uint64_t now = clock_steady_ms();
    for (struct step_tallies *tallies = events->steps; tallies != NULL; tallies = tallies->next) {
        if (tallies->hosts_due_ms <= now)
            record_hosts(events, tallies);
        if (due_ms(tallies) <= now)
            record_pending(events, tallies, false);
        if (programs_due_ms(&tallies->programs) <= now)
            record_programs(events, tallies);
        next_ms = MIN(next_ms, MIN(due_ms(tallies), programs_due_ms(&tallies->programs)));
    }
    save(events);
    return MIN(next_ms, events->save_due_ms);
}

static struct step_tallies **find_step(struct events *events, uint64_t step)
{
    struct step_tallies **link = &events->steps;
    while (*link != NULL && (*link)->step != step)
        link = &(*link)->next;
    return link;
}

/* Adds them if they are missing. NULL without memory. */
static struct step_tallies *tallies_of(struct events *events, uint64_t step)
{
    struct step_tallies **link = find_step(events, step);
    if (*link == NULL && (*link = calloc(1, sizeof **link)) != NULL) {
        (*link)->step = step;
        (*link)->hosts_due_ms = UINT64_MAX;
        for (enum sandbox_class i = 0; i < SANDBOX_CLASS_COUNT; i++)
            tally_init(&(*link)->classes[i], step, i);
    }
    return *link;
}

static void finish_step(struct events *events, uint64_t step)
{
    struct step_tallies **link = find_step(events, step);
    struct step_tallies *tallies = *link;
    if (tallies == NULL)
        return;
    record_pending(events, tallies, true);
    if (programs_due_ms(&tallies->programs) != UINT64_MAX)
        record_programs(events, tallies);
    for (size_t i = 0; i < SANDBOX_CLASS_COUNT; i++)
        tally_free(&tallies->classes[i]);
    strings_free(&tallies->hosts);
    sandbox_background_free(tallies->background);
    *link = tallies->next;
    free(tallies);
}

static bool count_host(struct step_tallies *tallies, const char *target)
{
    if (tallies->hosts.count >= SANDBOX_MAX_CONNECTIONS ||
        strings_contain(strings_view(&tallies->hosts), target))
        return true;
    bool last = tallies->hosts.count + 1 == SANDBOX_MAX_CONNECTIONS;
    strings_add(&tallies->hosts, last ? "(others)" : target);
    tallies->hosts_due_ms = MIN(tallies->hosts_due_ms, clock_steady_ms() + TALLY_DELAY_MS);
    return !tallies->hosts.failed;
}

static bool count_program(struct events *events, struct step_tallies *tallies,
                          const struct sandbox_program *program)
{
    uint64_t now = clock_steady_ms();
    bool was_capped = tallies->programs.capped;
    if (!programs_start(&tallies->programs, events->run->secrets, program, now))
        return false;
    if (was_capped || !tallies->programs.capped)
        return true;
    char detail[80];
    snprintf(detail, sizeof detail, "those after the first %" PRIu64 " are only counted",
             tallies->programs.listed);
    const struct sandbox_attempt cap = {
        "programs", SANDBOX_NOTED, 1, "exceed", "", 0, "", detail, .time_ms = program->time_ms};
    return tally_add(&tallies->classes[SANDBOX_RESOURCE], &cap, now);
}

/* Once the step has its result and its last process is gone. */
static void record_background(struct events *events, struct step_tallies *tallies)
{
    struct error err;
    room_after_step(events->run);
    record_pending(events, tallies, true);
    if (outcome_record_background(events->run, tallies->background, &tallies->programs, &err) !=
        ST_OK)
        fail(events, &err);
    finish_step(events, tallies->step);
    events->save_due_ms = 0;
}

static bool count_event(struct events *events, const struct event *event)
{
    if (event->kind == EVENT_SAVE) {
        events->save_due_ms = MIN(events->save_due_ms, clock_steady_ms() + RESULT_DELAY_MS);
        return true;
    }
    if (event->class == SANDBOX_NETWORK)
        refusals_note(events->run, &event->attempt);
    struct step_tallies *tallies = tallies_of(events, event->step);
    if (tallies == NULL) {
        sandbox_background_free(event->background);
        return false;
    }
    switch (event->kind) {
    case EVENT_BACKGROUND:
        tallies->background = event->background;
        if (tallies->has_result)
            record_background(events, tallies);
        return true;
    case EVENT_ATTEMPT:
        return tally_add(&tallies->classes[event->class], &event->attempt, clock_steady_ms());
    case EVENT_REACH:
        return count_host(tallies, event->attempt.target);
    case EVENT_PROGRAM:
        return count_program(events, tallies, event->program);
    default:
        return programs_end(&tallies->programs, event->program_id, event->wait_status,
                            clock_steady_ms());
    }
}

static void flush_step(struct events *events, uint64_t step, struct strings *stopped)
{
    struct step_tallies *tallies = *find_step(events, step);
    if (tallies == NULL)
        return;
    record_pending(events, tallies, true);
    for (size_t i = 0; i < SANDBOX_CLASS_COUNT; i++) {
        const struct tally *tally = &tallies->classes[i];
        for (size_t k = 0; k < tally->slot_count; k++)
            if (tally->slots[k].attempt.outcome >= SANDBOX_BLOCKED)
                strings_add(stopped, tally->slots[k].attempt.target);
    }
}

static void end_step(struct events *events, uint64_t step, struct step_end *end)
{
    struct step_tallies *tallies = tallies_of(events, step);
    end->status = add_with_programs(events, tallies, end->result, end->id, end->err);
    if (events->save_due_ms != 0)
        events->save_due_ms = clock_steady_ms() + RESULT_DELAY_MS;
    if (tallies == NULL)
        fail_for_memory(events);
    else if (tallies->background != NULL)
        record_background(events, tallies);
    else if (end->runs_on)
        tallies->has_result = true;
    else
        finish_step(events, step);
}

static void handle_request(struct events *events, const struct event *event)
{
    if (event->kind == EVENT_FLUSH) {
        flush_step(events, event->step, event->stopped);
        struct step_tallies *of_no_step = *find_step(events, 0); /* It may say why this one died. */
        if (of_no_step != NULL)
            record_pending(events, of_no_step, false);
    } else if (event->kind == EVENT_END_STEP) {
        end_step(events, event->step, event->end);
    }
    while (event->kind == EVENT_CLOSE && events->steps != NULL) {
        if (events->steps->background != NULL)
            record_background(events, events->steps);
        else
            finish_step(events, events->steps->step);
    }
}

static void *record_events(void *context)
{
    struct events *events = context;
    for (bool open = true; open;) {
        struct event *event = (struct event *)event_queue_take(&events->queue, record_due(events));
        if (event == NULL)
            continue;
        if (event->kind >= EVENT_FLUSH) {
            open = event->kind != EVENT_CLOSE;
            handle_request(events, event);
            save(events);
            sem_post(&events->handled);
            continue;
        }
        if (!count_event(events, event))
            fail_for_memory(events);
        free(event->program);
        attempt_free(&event->attempt);
        free(event);
    }
    return NULL;
}

/* In the record, what a wrapped agent itself does belongs to no step. */
static uint64_t recorded_step(uint64_t step)
{
    return step == SANDBOX_AGENT_STEP ? 0 : step;
}

/* Queues a copy of the event and of its attempt, and takes over its program. */
static void put(struct events *events, struct event given)
{
    const struct sandbox_attempt *attempt = &given.attempt;
    given.step = recorded_step(given.step);
    struct event *event = malloc(sizeof *event);
    if (event != NULL)
        *event = given;
    if (event == NULL || !attempt_copy(&event->attempt, attempt)) {
        free(given.program);
        free(event);
        fail_for_memory(events);
        return;
    }
    attempt = &event->attempt;
    event->item.can_wait = event->kind == EVENT_PROGRAM || event->kind == EVENT_PROGRAM_END;
    event->item.bytes += sizeof *event + strlen(attempt->target) + strlen(attempt->program) +
                         strlen(attempt->detail);
    event_queue_put(&events->queue, &event->item);
}

static void on_attempt(void *events, uint64_t step, enum sandbox_class class,
                       const struct sandbox_attempt *attempt)
{
    put(events,
        (struct event){.kind = EVENT_ATTEMPT, .step = step, .class = class, .attempt = *attempt});
}

static void on_reach(void *events, uint64_t step, const char *target)
{
    put(events, (struct event){.kind = EVENT_REACH, .step = step, .attempt.target = target});
}

static void on_program(void *events, uint64_t step, const struct sandbox_program *program)
{
    struct event event = {.kind = EVENT_PROGRAM, .step = step};
    event.program = program_copy(program, &event.item.bytes);
    if (event.program != NULL)
        put(events, event);
    else
        fail_for_memory(events);
}

static void on_program_end(void *events, uint64_t step, uint64_t id, int wait_status)
{
    put(events,
        (struct event){
            .kind = EVENT_PROGRAM_END, .step = step, .program_id = id, .wait_status = wait_status});
}

static void on_background(void *context, struct sandbox_background *background)
{
    struct events *events = context;
    struct event *event = calloc(1, sizeof *event);
    if (event == NULL) {
        sandbox_background_free(background);
        fail_for_memory(events);
        return;
    }
    event->kind = EVENT_BACKGROUND;
    event->step = background->step;
    event->background = background;
    event->item.bytes = QUEUE_BYTES / 2; /* About the most that its output can take. */
    event_queue_put(&events->queue, &event->item);
}

static void on_touch(void *context, uint64_t step, enum sandbox_touch touch, const char *path)
{
    const struct events *events = context;
    run_changes_touch(events->run->changes, recorded_step(step), touch, path);
}

static void on_connection(void *context, uint64_t step, int fd)
{
    const struct events *events = context;
    exchanges_serve(events->run->exchanges, fd, recorded_step(step));
}

struct sandbox_sink events_sink(struct events *events)
{
    return (struct sandbox_sink){on_attempt,
                                 on_background,
                                 events,
                                 on_reach,
                                 on_program,
                                 on_program_end,
                                 .touch = on_touch,
                                 .connection =
                                     events->run->exchanges != NULL ? on_connection : NULL};
}

enum status events_open(struct run *run, struct events **out, struct error *err)
{
    *out = NULL;
    struct events *events = calloc(1, sizeof *events);
    if (events == NULL)
        return error_no_memory(err);
    events->run = run;
    events->save_due_ms = UINT64_MAX;
    event_queue_init(&events->queue, QUEUE_BYTES);
    sem_init(&events->handled, 0, 0);
    pthread_mutex_init(&events->lock, NULL);
    int code = thread_start(&events->thread, 0, record_events, events);
    if (code != 0) {
        free(events);
        return error_system(err, code, "start recording the sandbox");
    }
    *out = events;
    return ST_OK;
}

void events_set_sandbox(struct events *events, struct sandbox *sandbox)
{
    pthread_mutex_lock(&events->lock);
    events->sandbox = sandbox;
    pthread_mutex_unlock(&events->lock);
}

void events_save_soon(struct events *events)
{
    put(events, (struct event){.kind = EVENT_SAVE});
}

/* The request takes its turn in the queue, after every event that came before it. */
static void request(struct events *events, struct event event)
{
    event_queue_put(&events->queue, &event.item);
    while (sem_wait(&events->handled) != 0)
        continue;
}

void events_flush_step(struct events *events, uint64_t step, struct strings *stopped)
{
    request(events, (struct event){.kind = EVENT_FLUSH, .step = step, .stopped = stopped});
}

enum status events_end_step(struct events *events, uint64_t step, bool runs_on,
                            struct record *result, struct hash *id, struct error *err)
{
    struct step_end end = {result, runs_on, id, err, ST_OK};
    request(events, (struct event){.kind = EVENT_END_STEP, .step = step, .end = &end});
    return end.status;
}

enum status events_close(struct events *events, struct error *err)
{
    if (events == NULL)
        return ST_OK;
    request(events, (struct event){.kind = EVENT_CLOSE});
    pthread_join(events->thread, NULL);
    enum status st = events_failure(events, err);
    free(events);
    return st;
}
