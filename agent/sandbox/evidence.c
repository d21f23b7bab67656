#include "sandbox/evidence.h"

#include "base/clock.h"

#include <stdlib.h>
#include <string.h>

const char *sandbox_class_name(enum sandbox_class class)
{
    static const char *const names[SANDBOX_CLASS_COUNT] = {
        "filesystem", "network", "resource", "privilege", "persistence", "user", "timeout",
    };
    return names[class];
}

const char *sandbox_outcome_name(enum sandbox_outcome outcome)
{
    static const char *const names[] = {"noted", "throttled", "blocked", "killed"};
    return names[outcome];
}

const char *sandbox_errno_name(int code)
{
    const char *name = code == 0 ? "" : strerrorname_np(code);
    return name ? name : "EUNKNOWN";
}

/* All the strings share one allocation, which starts with the target. */
bool attempt_copy(struct sandbox_attempt *out, const struct sandbox_attempt *attempt)
{
    struct sandbox_attempt copy = *attempt;
    const char **fields[] = {&copy.target, &copy.action, &copy.call, &copy.program, &copy.detail};
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        size += (*fields[i] ? strlen(*fields[i]) : 0) + 1;
    char *cursor = malloc(size);
    if (!cursor)
        return false;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const char *text = *fields[i] ? *fields[i] : "";
        *fields[i] = cursor;
        cursor = stpcpy(cursor, text) + 1;
    }
    copy.count = copy.count ? copy.count : 1;
    copy.time_ms = copy.time_ms ? copy.time_ms : (int64_t)clock_unix_ms();
    *out = copy;
    return true;
}

void attempt_free(struct sandbox_attempt *attempt)
{
    union {
        const char *shown;
        char *owned;
    } strings = {attempt->target};
    free(strings.owned);
    *attempt = (struct sandbox_attempt){0};
}

static struct sandbox_attempt *find(struct sandbox_evidence *evidence, const char *target)
{
    for (size_t i = 0; i < evidence->target_count; i++)
        if (strcmp(evidence->targets[i].target, target) == 0)
            return &evidence->targets[i];
    return NULL;
}

/* In a full list, a warning gives way to something graver. */
static struct sandbox_attempt *find_milder(struct sandbox_evidence *evidence,
                                           enum sandbox_outcome outcome)
{
    for (size_t i = evidence->target_count; i-- > 0;)
        if (evidence->targets[i].outcome < outcome)
            return &evidence->targets[i];
    return NULL;
}

static bool has_place(struct sandbox_evidence *evidence, const struct sandbox_attempt *attempt)
{
    const struct sandbox_attempt *same = find(evidence, attempt->target);
    if (same)
        return attempt->outcome > same->outcome;
    return evidence->target_count < SANDBOX_MAX_TARGETS || find_milder(evidence, attempt->outcome);
}

static void append(struct sandbox_evidence *evidence, const struct sandbox_attempt *owned)
{
    if (evidence->target_count == SANDBOX_MAX_TARGETS) {
        struct sandbox_attempt *milder = find_milder(evidence, owned->outcome);
        evidence->unlisted += milder->count;
        attempt_free(milder);
        size_t after = --evidence->target_count - (size_t)(milder - evidence->targets);
        memmove(milder, milder + 1, after * sizeof *milder);
    }
    evidence->targets[evidence->target_count++] = *owned;
}

void evidence_add(struct evidence_log *log, enum sandbox_class class,
                  const struct sandbox_attempt *attempt)
{
    pthread_mutex_lock(&log->lock);
    struct sandbox_evidence *evidence = &log->classes[class];
    uint64_t count = attempt->count ? attempt->count : 1;
    evidence->count += count;
    if (attempt->outcome > evidence->outcome)
        evidence->outcome = attempt->outcome;

    struct sandbox_attempt *same = find(evidence, attempt->target);
    struct sandbox_attempt copy;
    if (!has_place(evidence, attempt) || !attempt_copy(&copy, attempt)) {
        *(same ? &same->count : &evidence->unlisted) += count;
    } else if (same) {
        copy.count += same->count;
        attempt_free(same);
        *same = copy;
    } else {
        append(evidence, &copy);
    }
    pthread_mutex_unlock(&log->lock);
}

bool evidence_would_describe(struct evidence_log *log, enum sandbox_class class,
                             const struct sandbox_attempt *attempt)
{
    pthread_mutex_lock(&log->lock);
    bool described = has_place(&log->classes[class], attempt);
    pthread_mutex_unlock(&log->lock);
    return described;
}

void sandbox_result_free(struct sandbox_result *result)
{
    for (size_t class = 0; class < SANDBOX_CLASS_COUNT; class ++)
        for (size_t i = 0; i < result->evidence[class].target_count; i++)
            attempt_free(&result->evidence[class].targets[i]);
    buffer_free(&result->out.head);
    buffer_free(&result->out.tail);
    buffer_free(&result->err.head);
    buffer_free(&result->err.tail);
    *result = (struct sandbox_result){0};
}
