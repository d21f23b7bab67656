/* Checkpoints, proofs and receipts. */
#include "api/internal.h"

#include <inttypes.h>

static void give_latest(const struct api *api, struct request *request)
{
    struct buffer note = {0};
    log_latest(api->log, &note);
    reply_buffer(request, 200, TYPE_TEXT, &note);
}

void get_latest(void *context, struct request *request)
{
    struct error ignored;
    (void)!api_refresh(context, &ignored); /* A stale checkpoint is still a true one. */
    give_latest(context, request);
}

void get_checkpoint(void *context, struct request *request)
{
    const struct api *api = context;
    struct buffer note = {0};
    if (api->collector == NULL)
        give_latest(api, request);
    else if (collector_witnessed(api->collector, &note) > 0)
        reply_buffer(request, 200, TYPE_TEXT, &note);
    else
        reply_problem(request, 503, "no checkpoint has met the witnesses' quorum yet", NULL);
}

static enum status give_proof(struct reading *reading, const struct merkle_proof *proof,
                              struct error *err)
{
    struct buffer *body = &reading->body;
    buffer_reserve(body, 16 + 48 * proof->count);
    buffer_append_str(body, "{\"hashes\": [");
    for (size_t i = 0; i < proof->count; i++) {
        buffer_append_str(body, i > 0 ? ", \"" : "\"");
        hash_append_base64(body, &proof->hashes[i]);
        buffer_append_str(body, "\"");
    }
    buffer_append_str(body, "]}\n");
    reading->type = "application/json";
    return buffer_check(body, err);
}

/* Reads two parameters, of which the second is a size that the log has reached. */
static enum status read_pair(const struct log_view *view, const struct reading *reading,
                             const char *first_name, uint64_t *first, const char *size_name,
                             uint64_t *size, struct error *err)
{
    if (request_number(reading->request, first_name, true, first, err) != ST_OK ||
        request_number(reading->request, size_name, true, size, err) != ST_OK)
        return error_status(err);
    if (*size > view->tree.size || *first > view->tree.size)
        return error_set(err, ST_NOT_FOUND, "%s %" PRIu64 " is beyond the log's size, %" PRIu64,
                         *size > view->tree.size ? size_name : first_name,
                         *size > view->tree.size ? *size : *first, view->tree.size);
    return ST_OK;
}

static enum status read_inclusion(const struct log_view *view, struct reading *reading,
                                  struct error *err)
{
    struct merkle_proof proof;
    uint64_t index, size;
    enum status st = read_pair(view, reading, "index", &index, "size", &size, err);
    if (st == ST_OK && index >= size)
        st = error_set(err, index == view->tree.size ? ST_NOT_FOUND : ST_MALFORMED,
                       "index %" PRIu64 " is not in a tree of size %" PRIu64, index, size);
    if (st == ST_OK)
        st = index_prove_inclusion(view->index, &view->tree, index, size, &proof, err);
    return st == ST_OK ? give_proof(reading, &proof, err) : st;
}

static enum status read_consistency(const struct log_view *view, struct reading *reading,
                                    struct error *err)
{
    struct merkle_proof proof;
    uint64_t old, new;
    enum status st = read_pair(view, reading, "old", &old, "new", &new, err);
    if (st == ST_OK && old > new)
        st = error_set(err, ST_MALFORMED, "old, %" PRIu64 ", is above new, %" PRIu64, old, new);
    if (st == ST_OK)
        st = index_prove_consistency(view->index, &view->tree, old, new, &proof, err);
    return st == ST_OK ? give_proof(reading, &proof, err) : st;
}

static enum status find_index(const struct log_view *view, struct bytes name, uint64_t *out,
                              struct error *err)
{
    struct hash id;
    if (hash_parse_id(name, &id)) {
        enum status st = index_find_commit(view->index, INDEX_PUBLISHED, &id, out, err);
        if (st == ST_NOT_FOUND || (st == ST_OK && *out >= view->tree.size))
            return error_set(err, ST_NOT_FOUND, "the log has no commit sha256:%s",
                             hash_hex(&id).text);
        return st;
    }
    if (!bytes_to_u64(name, out))
        return error_set(err, ST_MALFORMED, "\"%.*s\" is neither an index nor 64 hex digits",
                         BYTES_ARG(name));
    if (*out >= view->tree.size)
        return error_set(err, ST_NOT_FOUND, "index %" PRIu64 " is beyond the log's size, %" PRIu64,
                         *out, view->tree.size);
    return ST_OK;
}

static enum status read_receipt(const struct log_view *view, struct reading *reading,
                                struct error *err)
{
    struct buffer witnessed = {0};
    uint64_t index;
    enum status st = find_index(view, bytes_str(request_tail(reading->request)), &index, err);
    if (st != ST_OK)
        return st;
    struct collector *collector = reading->api->collector;
    uint64_t size = collector != NULL ? collector_witnessed(collector, &witnessed) : 0;
    /* The witnessed one may be newer than the view, but is never newer than the index. */
    struct log_view newest = {view->log, view->index, index_state(view->index).tree};
    reading->type = TYPE_TEXT;
    reading->body.failed |= witnessed.failed || reading->note.failed;
    if (index < size)
        st = view_receipt(&newest, index, size, buffer_view(&witnessed), &reading->body, err);
    else
        st = view_receipt(view, index, view->tree.size, buffer_view(&reading->note), &reading->body,
                          err);
    buffer_free(&witnessed);
    return st;
}

void get_inclusion(void *api, struct request *request)
{
    api_read(api, request, read_inclusion);
}

void get_consistency(void *api, struct request *request)
{
    api_read(api, request, read_consistency);
}

void get_receipt(void *api, struct request *request)
{
    api_read(api, request, read_receipt);
}
