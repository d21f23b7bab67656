#include "record/recorder.h"

#include "base/clock.h"
#include "base/row.h"
#include "base/signer.h"
#include "core/dcbor.h"
#include "core/text.h"
#include "record/journal.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMPACT_ABOVE_BYTES (1U << 20)
#define REASON_MAX_BYTES 512

struct recorder {
    struct destination *destination;
    struct masker masker;
    char run[RUN_NAME_MAX_BYTES + 1];
    struct journal journal;
    struct chain chain;
    uint64_t delivered;
    struct buffer pending; /* The items that the log has not acknowledged. */
    size_t spooled_bytes;  /* How much of that is in the spool. */
    bool holds_delivered;  /* The spool has content that this process delivered. */
    struct buffer rows;
    struct buffer unwritten_findings;
};

enum status recorder_check_name(const char *run, struct error *err)
{
    if (!run_name_valid(bytes_str(run)))
        return error_set(err, ST_USAGE,
                         "\"%.140s\" cannot name a run: use 1 to %d letters, digits, '.', '_' and "
                         "'-', beginning with a letter or digit",
                         run, RUN_NAME_MAX_BYTES);
    if (strcmp(run, "admin") == 0 || strcmp(run, "latest") == 0)
        return error_set(err, ST_USAGE, "\"%s\" cannot name a run: that name is reserved", run);
    return ST_OK;
}

enum status recorder_open(const struct recorder_config *config, struct recorder **out,
                          struct error *err)
{
    *out = NULL;
    enum status st = recorder_check_name(config->run, err);
    if (st != ST_OK)
        return st;
    struct recorder *recorder = calloc(1, sizeof *recorder);
    if (recorder == NULL)
        return error_no_memory(err);
    struct spool_contents contents;
    st = journal_open(&recorder->journal, config, &contents, err);
    if (st != ST_OK) {
        journal_close(&recorder->journal);
        buffer_free(&contents.pending);
        free(recorder);
        return error_wrap(err, "run %s", config->run);
    }
    recorder->destination = config->destination;
    recorder->masker = config->masker;
    snprintf(recorder->run, sizeof recorder->run, "%s", config->run);
    recorder->chain = contents.chain;
    recorder->delivered = contents.delivered;
    recorder->pending = contents.pending;
    recorder->spooled_bytes = contents.pending.len;
    *out = recorder;
    return ST_OK;
}

const char *recorder_run(const struct recorder *recorder)
{
    return recorder->run;
}

const char *recorder_folder(const struct recorder *recorder)
{
    return recorder->journal.folder.text;
}

const struct chain *recorder_chain(const struct recorder *recorder)
{
    return &recorder->chain;
}

uint64_t recorder_delivered(const struct recorder *recorder)
{
    return recorder->delivered;
}

struct buffer *recorder_rows(struct recorder *recorder)
{
    return &recorder->rows;
}

static void attach(struct record *record, struct record_blob blob)
{
    assert(record->blob_count < COMMIT_MAX_BLOBS);
    if (blob.content.len > 0)
        record->blobs[record->blob_count++] = blob;
}

void record_attach(struct record *record, const char *name, struct bytes content)
{
    attach(record, (struct record_blob){name, content, false});
}

void record_attach_verbatim(struct record *record, const char *name, struct bytes content)
{
    attach(record, (struct record_blob){name, content, true});
}

struct signing { /* One commit in the making. */
    struct buffer body;
    struct buffer blobs; /* Encoded, as a request carries them. */
    struct buffer match; /* The masked content of the blob of that name. */
    struct blob_ref refs[COMMIT_MAX_BLOBS];
    struct buffer entry;
};

static enum status make_blob(struct recorder *recorder, const struct record_blob *given,
                             struct signing *signing, struct blob_ref *ref, struct error *err)
{
    struct buffer masked = {0};
    struct buffer blob = {0};
    enum status st = ST_OK;
    if (!given->verbatim)
        st = recorder->masker.mask(recorder->masker.context, given->content, &masked, err);
    struct bytes content = given->verbatim ? given->content : buffer_view(&masked);
    if (st == ST_OK)
        st = blob_make(content, &blob, ref, err);
    ref->name = bytes_str(given->name);
    dcbor_put_bytes(&signing->blobs, buffer_view(&blob));
    if (strcmp(given->name, "match") == 0)
        buffer_append(&signing->match, content);
    buffer_free(&masked);
    buffer_free(&blob);
    if (st == ST_OK && signing->blobs.len > APPEND_MAX_BYTES - COMMIT_MAX_BYTES)
        st = error_set(err, ST_TOO_BIG, "the blobs of one commit may not exceed 32 MiB");
    return st == ST_OK ? buffer_check(&signing->blobs, err) : error_wrap(err, "%s", given->name);
}

static enum status sign(struct recorder *recorder, const struct record *record,
                        struct signing *signing, struct error *err)
{
    const struct chain *chain = &recorder->chain;
    struct hash parents[2];
    size_t parent_count = 0;
    if (chain->commits > 0)
        parents[parent_count++] = chain->head;
    if (record->parent != NULL && !hash_equal(record->parent, &chain->head))
        parents[parent_count++] = *record->parent;
    const struct commit_draft draft = {
        .origin = bytes_str(destination_origin(recorder->destination)),
        .run = bytes_str(recorder->run),
        .kind = bytes_str(record->kind),
        .seq = chain->commits,
        .time_ms = clock_unix_ms(),
        .parents = parents,
        .parent_count = parent_count,
        .body = buffer_view(&signing->body),
        .blobs = signing->refs,
        .blob_count = record->blob_count,
    };
    struct hash id;
    return commit_sign(&draft, destination_signer(recorder->destination), &signing->entry, &id,
                       err);
}

static enum status enqueue(struct recorder *recorder, const struct signing *signing,
                           struct error *err)
{
    struct commit commit;
    if (buffer_reserve(&recorder->pending, signing->entry.len + signing->blobs.len) == NULL)
        return error_no_memory(err);
    enum status st = commit_parse(buffer_view(&signing->entry), &commit, err);
    if (st == ST_OK)
        st = chain_extend(&recorder->chain, &commit, err);
    if (st != ST_OK)
        return st;
    buffer_append(&recorder->pending, commit.entry);
    buffer_append(&recorder->pending, buffer_view(&signing->blobs));

    struct evidence evidence = evidence_read(&commit, recorder->chain.reported);
    struct buffer row = {0};
    if (evidence.weight != EVIDENCE_NONE) {
        row_append(&row, &commit, &evidence, buffer_view(&signing->match));
        buffer_append_str(&row, "\n");
    }
    buffer_append(&recorder->rows, buffer_view(&row));
    if (evidence.weight == EVIDENCE_FINDING)
        buffer_append(&recorder->unwritten_findings, buffer_view(&row));
    buffer_free(&row);
    return ST_OK;
}

enum status recorder_add(struct recorder *recorder, struct record *record, struct hash *id,
                         struct error *err)
{
    struct signing signing = {0};
    struct buffer plain = {0};
    fields_finish(&record->body, &plain);
    enum status st = recorder->chain.sealed ? error_set(err, ST_CONFLICT, "the run is sealed")
                                            : buffer_check(&plain, err);
    if (st == ST_OK)
        st = masker_apply(recorder->masker, buffer_view(&plain), &signing.body, err);
    for (size_t i = 0; st == ST_OK && i < record->blob_count; i++)
        st = make_blob(recorder, &record->blobs[i], &signing, &signing.refs[i], err);
    if (st == ST_OK)
        st = sign(recorder, record, &signing, err);
    if (st == ST_OK)
        st = enqueue(recorder, &signing, err);
    if (st == ST_OK && id != NULL)
        *id = recorder->chain.head;
    buffer_free(&plain);
    buffer_free(&signing.body);
    buffer_free(&signing.blobs);
    buffer_free(&signing.match);
    buffer_free(&signing.entry);
    return st == ST_OK ? ST_OK : error_wrap(err, "record the %s", record->kind);
}

enum status recorder_seal(struct recorder *recorder, const char *status, const char *reason,
                          struct bytes answer, struct error *err)
{
    struct buffer masked = {0};
    if (reason != NULL &&
        recorder->masker.mask(recorder->masker.context, bytes_str(reason), &masked, err)) {
        buffer_free(&masked);
        return error_status(err);
    }
    const struct chain *chain = &recorder->chain;
    struct record seal = {.kind = "seal"};
    fields_str(&seal.body, "status", status);
    if (masked.len > 0)
        fields_text(&seal.body, "reason", utf8_cut(buffer_view(&masked), REASON_MAX_BYTES));
    buffer_free(&masked);
    fields_int(&seal.body, "steps", (int64_t)chain->steps);
    fields_int(&seal.body, "retries", (int64_t)chain->retries);
    fields_int(&seal.body, "findings", (int64_t)chain->findings);
    fields_int(&seal.body, "warnings", (int64_t)chain->warnings);
    fields_int(&seal.body, "prompt_tokens", (int64_t)chain->prompt_tokens);
    fields_int(&seal.body, "completion_tokens", (int64_t)chain->completion_tokens);
    record_attach(&seal, "answer", answer);
    return recorder_add(recorder, &seal, NULL, err);
}

enum status recorder_spool(struct recorder *recorder, struct error *err)
{
    struct bytes fresh = buffer_view(&recorder->pending);
    struct bytes spooled;
    if (!bytes_take(&fresh, recorder->spooled_bytes, &spooled) || recorder->pending.failed)
        return error_no_memory(err);
    if (fresh.len == 0)
        return ST_OK;
    struct buffer frame = {0};
    spool_put_items(&frame, fresh);
    enum status st = journal_append(&recorder->journal, &frame, err);
    buffer_free(&frame);
    if (st != ST_OK)
        return st;
    recorder->spooled_bytes = recorder->pending.len;
    if (recorder->unwritten_findings.len > 0)
        st = journal_add_rows(&recorder->journal, buffer_view(&recorder->unwritten_findings), err);
    buffer_clear(&recorder->unwritten_findings);
    return st;
}

enum status recorder_sync(struct recorder *recorder, struct error *err)
{
    uint64_t end = recorder->journal.end;
    enum status st = recorder_spool(recorder, err);
    if (st == ST_OK)
        st = journal_sync(&recorder->journal, err);
    /* Whoever sent a report is told that it failed, and will send it again. */
    if (st != ST_OK && recorder->chain.reported && recorder->journal.end > end &&
        !journal_take_back(&recorder->journal, end))
        return error_wrap(err, "the spool may hold it all the same");
    return st;
}

/* Takes as many items as fit in one request. */
static enum status pack_request(struct bytes *items, struct buffer *request, struct hash *ids,
                                size_t *count, struct error *err)
{
    struct buffer blobs = {0};
    enum status st = ST_OK;
    for (*count = 0; items->len > 0 && *count < APPEND_MAX_COMMITS; ++*count) {
        struct bytes rest = *items;
        struct spool_item item;
        st = spool_take_item(&rest, &item, err);
        size_t total = request->len + blobs.len + (items->len - rest.len);
        if (st != ST_OK || (*count > 0 && total > APPEND_MAX_BYTES))
            break;
        buffer_append(request, item.commit.entry);
        buffer_append(&blobs, item.blobs);
        ids[*count] = item.commit.id;
        *items = rest;
    }
    buffer_append(request, buffer_view(&blobs));
    request->failed |= blobs.failed;
    buffer_free(&blobs);
    return st == ST_OK ? buffer_check(request, err) : st;
}

enum status recorder_pack(struct recorder *recorder, struct parcel *parcel, struct error *err)
{
    struct bytes items = buffer_view(&recorder->pending);
    parcel->count = 0;
    buffer_clear(&parcel->request);
    enum status st = items.len > 0 ? recorder_sync(recorder, err) : ST_OK;
    return st == ST_OK ? pack_request(&items, &parcel->request, parcel->ids, &parcel->count, err)
                       : st;
}

static enum status mark_delivered(struct recorder *recorder, const struct hash *last,
                                  struct error *err)
{
    struct bytes rest = buffer_view(&recorder->pending);
    struct spool_item item;
    uint64_t count = 0;
    do {
        if (rest.len == 0)
            return ST_OK;
        if (spool_take_item(&rest, &item, err) != ST_OK)
            return error_status(err);
        count++;
    } while (!hash_equal(&item.commit.id, last));
    memmove(recorder->pending.ptr, rest.ptr, rest.len);
    recorder->spooled_bytes = recorder->pending.len = rest.len;
    recorder->delivered += count;
    recorder->holds_delivered = true;

    struct buffer mark = {0};
    spool_put_delivered(&mark, recorder->delivered);
    enum status st = journal_append(&recorder->journal, &mark, err);
    buffer_free(&mark);
    return st;
}

static enum status compact(struct recorder *recorder, struct error *err)
{
    recorder->holds_delivered = false;
    buffer_free(&recorder->pending);
    return journal_compact(&recorder->journal, &recorder->chain, err);
}

enum status recorder_acknowledge(struct recorder *recorder, const struct hash *last,
                                 struct error *err)
{
    enum status st = last != NULL ? mark_delivered(recorder, last, err) : ST_OK;
    if (st != ST_OK || recorder->pending.len > 0 || recorder->journal.spool_fd < 0)
        return st;
    if (recorder->chain.sealed)
        return journal_remove_spool(&recorder->journal, err);
    return recorder->journal.end > COMPACT_ABOVE_BYTES ? compact(recorder, err) : ST_OK;
}

enum status recorder_blame_log(const char *spool, struct error *err)
{
    return error_set(err, ST_INVALID,
                     "THE LOG NO LONGER HAS THIS RUN AS IT ACKNOWLEDGED IT, or someone else "
                     "signs with this key (%s). To give up the rest of the run, remove %s",
                     err->message, spool);
}

static enum status send_some(struct recorder *recorder, const struct patience *patience,
                             struct error *err)
{
    struct parcel parcel = {0};
    enum status st = recorder_pack(recorder, &parcel, err);
    const struct shipment shipment = {buffer_view(&parcel.request), parcel.ids, parcel.count};
    if (st == ST_OK)
        st = destination_append(recorder->destination, &shipment, patience, err);
    buffer_free(&parcel.request);
    if (st == ST_CONFLICT && recorder->delivered > 0)
        return recorder_blame_log(recorder->journal.spool.text, err);
    return st == ST_OK ? mark_delivered(recorder, &parcel.ids[parcel.count - 1], err) : st;
}

enum status recorder_deliver(struct recorder *recorder, const struct patience *patience,
                             struct error *err)
{
    enum status st = ST_OK;
    while (st == ST_OK && recorder->pending.len > 0)
        st = send_some(recorder, patience, err);
    return st == ST_OK ? recorder_acknowledge(recorder, NULL, err) : st;
}

void recorder_discard(struct recorder *recorder)
{
    journal_erase(&recorder->journal);
}

void recorder_close(struct recorder *recorder)
{
    if (recorder == NULL)
        return;
    struct error ignored;
    if (recorder->journal.spool_fd >= 0 && recorder->chain.commits == 0)
        recorder_discard(recorder);
    /* An open run keeps no copy of what the log may be asked to erase. If this fails, the next
     * delivery tries again. */
    if (recorder->journal.spool_fd >= 0 && recorder->holds_delivered && recorder->pending.len == 0)
        compact(recorder, &ignored);
    journal_close(&recorder->journal);
    buffer_free(&recorder->pending);
    buffer_free(&recorder->rows);
    buffer_free(&recorder->unwritten_findings);
    free(recorder);
}
