#include "bucket/job.h"

#include <string.h>

#define MERGE_AT_PARTS 64

static uint64_t bytes_from(const struct buffer *parts, size_t first)
{
    uint64_t sum = 0;
    for (size_t i = first; i < parts_count(parts); i++)
        sum += parts_at(parts, i).bytes;
    return sum;
}

bool job_merge_is_due(const struct head *head, uint64_t part_bytes)
{
    return parts_count(&head->parts) >= MERGE_AT_PARTS || bytes_from(&head->parts, 0) >= part_bytes;
}

struct span { /* Parts [begin, end) of a list that starts at the size `base`. */
    const struct buffer *parts;
    uint64_t base;
    size_t begin, end;
};

static uint64_t first_index(struct span span, size_t i)
{
    return i > 0 ? parts_at(span.parts, i - 1).tree.size : span.base;
}

struct copying {
    const struct table *erased;
    struct part_writer *writer;
};

static enum status copy_blob(void *context, const struct hash *hash, struct bytes frame,
                             struct error *err)
{
    const struct copying *copying = context;
    return table_find(copying->erased, hash) != NULL
               ? ST_OK
               : part_add_blob(copying->writer, hash, frame, err);
}

static enum status copy_group(void *context, const struct group *group, struct bytes pack,
                              struct error *err)
{
    (void)pack;
    return part_add_group(((struct copying *)context)->writer, group, err);
}

/* Stores the span as one new part, and adds that to `out`. */
static enum status rewrite(const struct job *job, struct span span, struct buffer *out,
                           struct error *err)
{
    struct copying copying = {&job->erased, part_writer_create()};
    struct part_visitor visitor = {copy_blob, copy_group, &copying, 0};
    struct part_ref made = {.term = job->head.term, .serial = job->serial};
    enum status st = copying.writer != NULL ? ST_OK : error_no_memory(err);
    for (size_t i = span.begin; st == ST_OK && i < span.end; i++) {
        struct part_ref ref = parts_at(span.parts, i);
        made.tree = ref.tree;
        st = part_get(job->s3, first_index(span, i), &ref, &visitor, err);
    }
    if (st == ST_OK)
        st = part_put(job->s3, copying.writer, &made, err);
    parts_add(out, made);
    part_writer_free(copying.writer);
    return st;
}

static enum status replace_parts(struct head *head, struct buffer *parts, enum status st)
{
    buffer_free(&head->parts);
    head->parts = *parts;
    return st;
}

/* Skips a part that is larger than all later ones together, so each byte is copied only a few
 * times. */
static enum status merge_small(struct job *job, struct error *err)
{
    struct head *head = &job->head;
    struct span span = {&head->parts, head->catalog.tree.size, 0, parts_count(&head->parts)};
    struct buffer parts = {0};
    while (span.begin + 2 < span.end &&
           parts_at(span.parts, span.begin).bytes > bytes_from(span.parts, span.begin + 1))
        span.begin++;
    parts_add_range(&parts, span.parts, 0, span.begin);
    return replace_parts(head, &parts, rewrite(job, span, &parts, err));
}

static enum status merge_full(struct job *job, struct error *err)
{
    struct head *head = &job->head;
    struct span span = {&head->parts, head->catalog.tree.size, 0, 1};
    struct buffer full = {0}, rest = {0};
    size_t count = parts_count(span.parts);
    for (uint64_t sum = parts_at(span.parts, 0).bytes; span.end < count; span.end++) {
        sum += parts_at(span.parts, span.end).bytes;
        if (sum > job->part_bytes)
            break;
    }
    enum status st = catalog_get(job->s3, head, &full, err);
    if (span.end == 1)
        parts_add(&full, parts_at(span.parts, 0));
    else if (st == ST_OK)
        st = rewrite(job, span, &full, err);
    if (st == ST_OK)
        st = catalog_put(job->s3, &full, job->serial, head, err);
    parts_add_range(&rest, span.parts, span.end, count);
    buffer_free(&full);
    return replace_parts(head, &rest, st);
}

static bool holds_erased(const struct table *erased, uint64_t begin, uint64_t end)
{
    for (size_t i = 0; i < erased->count; i++) {
        const uint64_t *index = table_value_at(erased, i);
        if (*index >= begin && *index < end)
            return true;
    }
    return false;
}

static enum status erase_in(const struct job *job, const struct buffer *parts, uint64_t base,
                            struct buffer *out, struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < parts_count(parts); i++) {
        struct span span = {parts, base, i, i + 1};
        if (holds_erased(&job->erased, first_index(span, i), parts_at(parts, i).tree.size))
            st = rewrite(job, span, out, err);
        else
            parts_add(out, parts_at(parts, i));
    }
    return st;
}

static enum status erase(struct job *job, struct error *err)
{
    struct head *head = &job->head;
    struct buffer full = {0}, clean = {0}, rest = {0};
    uint64_t base = head->catalog.tree.size;
    enum status st = erase_in(job, &head->parts, base, &rest, err);
    if (st == ST_OK && holds_erased(&job->erased, 0, base)) {
        st = catalog_get(job->s3, head, &full, err);
        if (st == ST_OK)
            st = erase_in(job, &full, 0, &clean, err);
        if (st == ST_OK)
            st = catalog_put(job->s3, &clean, job->serial, head, err);
    }
    buffer_free(&full);
    buffer_free(&clean);
    return replace_parts(head, &rest, st);
}

static enum status name_live_objects(const struct job *job, struct table *out, struct error *err)
{
    struct buffer live = {0};
    enum status st = catalog_get(job->s3, &job->head, &live, err);
    parts_add(&live, job->head.catalog);
    parts_add_range(&live, &job->head.parts, 0, parts_count(&job->head.parts));
    if (st == ST_OK)
        st = buffer_check(&live, err);
    for (size_t i = 0; st == ST_OK && i < parts_count(&live); i++) {
        struct part_ref ref = parts_at(&live, i);
        struct hash name = hash_bytes(bytes_str(part_key(&ref).text));
        if (table_put(out, &name) == NULL)
            st = error_no_memory(err);
    }
    buffer_free(&live);
    return st;
}

/* Term numbers restart when a log is moved back under a prefix that it had before, so an old term
 * does not prove that an object is dead. Trust a listing only if this daemon is still the writer
 * after it. */
static enum status check_still_writer(const struct job *job, struct error *err)
{
    struct head now;
    enum status st = head_get(job->s3, &now, NULL, err);
    if (st == ST_OK && strcmp(now.writer, job->head.writer) != 0)
        st = error_set(err, ST_UNAVAILABLE, "another daemon has moved the head");
    head_free(&now);
    return st;
}

/* A head gains only objects that are newer than itself. So an older one that it lacks is dead for
 * good, and it does not matter how late the deletion arrives, nor who writes by then. */
static enum status sweep(const struct job *job, struct error *err)
{
    struct table live = {.value_size = 1};
    struct buffer keys = {0};
    enum status st = name_live_objects(job, &live, err);
    if (st == ST_OK)
        st = s3_list(job->s3, BUCKET_PARTS, &keys, err);
    if (st == ST_OK)
        st = check_still_writer(job, err);
    for (struct bytes rest = buffer_view(&keys), key;
         st == ST_OK && bytes_take_line(&rest, &key);) {
        struct part_ref ref;
        struct hash name = hash_bytes(key);
        if (part_key_parse(key, &ref) && table_find(&live, &name) == NULL &&
            (ref.term < job->head.term || (ref.term == job->head.term && ref.serial < job->serial)))
            st = s3_delete(job->s3, part_key(&ref).text, err);
    }
    table_free(&live);
    buffer_free(&keys);
    return st;
}

static void *work(void *context)
{
    struct job *job = context;
    struct error *err = &job->outcome;
    if (job->kind == JOB_SWEEP)
        err->status = sweep(job, err);
    else if (job->kind == JOB_ERASE)
        err->status = erase(job, err);
    else if (bytes_from(&job->head.parts, 0) >= job->part_bytes)
        err->status = merge_full(job, err);
    else
        err->status = merge_small(job, err);
    atomic_store(&job->done, true);
    return NULL;
}

enum status job_start(struct job *job, struct error *err)
{
    if (buffer_check(&job->head.parts, err) != ST_OK)
        return error_status(err);
    job->part_count = parts_count(&job->head.parts);
    atomic_store(&job->done, false);
    atomic_store(&job->cancelled, false);
    int code = pthread_create(&job->thread, NULL, work, job);
    job->running = code == 0;
    return code == 0 ? ST_OK : error_system(err, code, "start a thread");
}

void job_join(struct job *job)
{
    if (job->running)
        pthread_join(job->thread, NULL);
    job->running = false;
}

void job_clear(struct job *job)
{
    head_free(&job->head);
    table_free(&job->erased);
}
