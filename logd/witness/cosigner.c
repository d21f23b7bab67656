#include "witness/cosigner.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/program.h"
#include "base/signer.h"
#include "witness/protocol.h"

#include <inttypes.h>

/* A log's state is one file: this magic text, a version, the SHA-256 of the rest, and the cosigned
 * note. It is read for every request, so there is no copy in memory that could disagree with it. */
#define STATE_MAGIC "nightlog-witness-state "
#define TYPE_TEXT "text/plain; charset=utf-8"

struct state {
    struct buffer file;
    struct bytes note; /* Empty if nothing was ever cosigned. */
    struct tree_head tree;
};

static struct path state_path(const struct cosigner *cosigner, struct bytes origin,
                              const char *suffix)
{
    return path_format("%s/%s.%s", cosigner->folder, witness_origin_hash(origin).text, suffix);
}

static enum status parse_state(struct state *state, struct error *err)
{
    struct bytes rest = buffer_view(&state->file), word;
    struct checkpoint checkpoint;
    struct hash stated;
    uint64_t version;
    if (!bytes_skip_prefix(&rest, STATE_MAGIC) || !bytes_take_until(&rest, '\n', &word) ||
        !bytes_to_u64(word, &version) || version == 0)
        return error_set(err, ST_INVALID, "it is damaged");
    if (version > 1)
        return error_set(err, ST_NEWER, "format %" PRIu64 " is newer than this program", version);
    bool has_sum = bytes_take_until(&rest, '\n', &word) && hash_parse_id(word, &stated);
    struct hash found = hash_bytes(rest);
    if (!has_sum || !hash_equal(&found, &stated) ||
        checkpoint_parse(rest, &checkpoint, err) != ST_OK)
        return error_set(err, ST_INVALID, "it is damaged");
    state->note = rest;
    state->tree = checkpoint.tree;
    return ST_OK;
}

static enum status load_state(const struct cosigner *cosigner, struct bytes origin,
                              struct state *out, struct error *err)
{
    static const struct merkle_frontier empty;
    struct path path = state_path(cosigner, origin, "state");
    *out = (struct state){.tree = merkle_frontier_head(&empty)};
    enum status st = file_read(path.text, WITNESS_MAX_BYTES, &out->file, err);
    if (st == ST_OK && parse_state(out, err) != ST_OK)
        return error_wrap(err, "%s", path.text);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

static enum status save_state(const struct cosigner *cosigner, struct bytes origin,
                              const struct buffer *note, struct error *err)
{
    struct buffer file = {.failed = note->failed};
    struct hash sum = hash_bytes(buffer_view(note));
    buffer_printf(&file, STATE_MAGIC "1\n%s\n", hash_hex(&sum).text);
    buffer_append(&file, buffer_view(note));
    enum status st = buffer_check(&file, err);
    if (st == ST_OK)
        st = file_replace(cosigner->io, state_path(cosigner, origin, "state").text,
                          buffer_view(&file), 0600, err);
    buffer_free(&file);
    return st;
}

enum status cosigner_check_state(const struct cosigner *cosigner, struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && policy_log(cosigner->policy, i) != NULL; i++) {
        struct state state;
        st = load_state(cosigner, bytes_str(policy_log(cosigner->policy, i)->origin), &state, err);
        buffer_free(&state.file);
    }
    return st;
}

/* Appends the checkpoint with only the trusted logs' signatures. Returns an HTTP status. */
static unsigned authenticate(const struct cosigner *cosigner, const struct checkpoint *checkpoint,
                             struct buffer *note, struct error *err)
{
    const struct policy_log *log;
    unsigned status = 404;
    buffer_append(note, checkpoint->note.text);
    buffer_append_str(note, "\n");
    for (size_t i = 0; (log = policy_log(cosigner->policy, i)) != NULL; i++) {
        struct note_signature signature;
        if (!bytes_is(checkpoint->origin, log->origin))
            continue;
        enum status st = note_verify(&checkpoint->note, &log->key, &signature, err);
        if (st != ST_OK && st != ST_NOT_FOUND)
            return 403;
        if (st == ST_OK)
            buffer_append(note, signature.line);
        status = st == ST_OK || status == 200 ? 200 : 403;
    }
    if (status == 404)
        error_format(err, ST_NOT_FOUND, "the origin \"%.*s\" is not witnessed here",
                     BYTES_ARG(checkpoint->origin));
    return status;
}

/* Saves proof of a fork: two signed roots for one size. A bad consistency proof is not saved, since
 * anyone could have sent it. */
static void keep_fork(const struct cosigner *cosigner, const struct checkpoint *checkpoint,
                      const struct state *state, const struct buffer *note)
{
    struct error err;
    struct path path = state_path(cosigner, checkpoint->origin, "fork");
    if (state->note.len == 0 || checkpoint->tree.size != state->tree.size ||
        hash_equal(&checkpoint->tree.root, &state->tree.root) || path_exists(path.text))
        return;
    struct buffer both = {0};
    buffer_append(&both, state->note);
    buffer_append_str(&both, "\n");
    buffer_append(&both, buffer_view(note));
    if (file_create(cosigner->io, path.text, buffer_view(&both), 0600, &err) != ST_OK)
        program_say("%s", err.message);
    program_say("ALARM: %.*s has signed two trees of size %" PRIu64 "; see %s",
                BYTES_ARG(checkpoint->origin), state->tree.size, path.text);
    buffer_free(&both);
}

/* Returns an HTTP status. A state that could not be read back would stop the witness for good. */
static unsigned cosign(const struct cosigner *cosigner, const struct checkpoint *checkpoint,
                       struct buffer *note, struct buffer *body, struct error *err)
{
    note_cosign(checkpoint->note.text, cosigner->signer, clock_unix_ms() / 1000, body);
    buffer_append(note, buffer_view(body));
    note->failed |= body->failed;
    if (note->len <= NOTE_MAX_BYTES)
        return save_state(cosigner, checkpoint->origin, note, err) == ST_OK ? 200 : 500;
    error_format(err, ST_TOO_BIG, "with a cosignature the checkpoint would be over %d bytes",
                 NOTE_MAX_BYTES);
    return 413;
}

/* The caller holds the lock. Returns an HTTP status, and for 200 and 409 sets the body. */
static unsigned advance(const struct cosigner *cosigner, const struct witness_request *request,
                        const struct checkpoint *checkpoint, struct buffer *note,
                        struct buffer *body, struct error *err)
{
    struct state state;
    unsigned status = 200;
    if (load_state(cosigner, checkpoint->origin, &state, err) != ST_OK) {
        status = 500;
    } else if (request->old_size != state.tree.size) {
        buffer_printf(body, "%" PRIu64 "\n", state.tree.size);
        status = 409;
    } else if (merkle_verify_consistency(&state.tree, &checkpoint->tree, &request->proof, err) !=
               ST_OK) {
        keep_fork(cosigner, checkpoint, &state, note);
        status = 422;
    } else {
        status = cosign(cosigner, checkpoint, note, body, err);
    }
    buffer_free(&state.file);
    return status;
}

static void add_checkpoint(void *context, struct request *http)
{
    struct cosigner *cosigner = context;
    struct witness_request request;
    struct checkpoint checkpoint;
    struct buffer note = {0}, body = {0};
    struct error err;
    unsigned status = 400;
    if (witness_request_parse(request_body(http), &request, &err) == ST_OK &&
        checkpoint_parse(request.checkpoint, &checkpoint, &err) == ST_OK)
        status = authenticate(cosigner, &checkpoint, &note, &err);
    if (status == 200 && request.old_size > checkpoint.tree.size) {
        error_format(&err, ST_MALFORMED, "the old size is above the checkpoint's");
        status = 400;
    }
    if (status == 200) {
        pthread_mutex_lock(&cosigner->lock);
        status = advance(cosigner, &request, &checkpoint, &note, &body, &err);
        pthread_mutex_unlock(&cosigner->lock);
    }
    if (status == 500)
        program_say("%s", err.message);
    if (status == 200 || status == 409)
        reply_buffer(http, status, status == 200 ? TYPE_TEXT : WITNESS_SIZE_TYPE, &body);
    else
        reply_problem(http, status, err.message, NULL);
    buffer_free(&note);
    buffer_free(&body);
}

static void get_checkpoint(void *context, struct request *request)
{
    struct cosigner *cosigner = context;
    const struct policy_log *log;
    struct state state = {0};
    struct error err;
    enum status st = ST_OK;
    for (size_t i = 0; (log = policy_log(cosigner->policy, i)) != NULL; i++) {
        struct bytes rest = bytes_str(request_tail(request)), origin = bytes_str(log->origin);
        if (bytes_skip_prefix(&rest, witness_origin_hash(origin).text) &&
            bytes_is(rest, "/checkpoint")) {
            pthread_mutex_lock(&cosigner->lock);
            st = load_state(cosigner, origin, &state, &err);
            pthread_mutex_unlock(&cosigner->lock);
            break;
        }
    }
    if (st != ST_OK)
        reply_problem(request, 500, err.message, NULL);
    else if (state.note.len == 0)
        reply_problem(request, 404, "no checkpoint of such a log was cosigned here", NULL);
    else
        reply_bytes(request, 200, TYPE_TEXT, state.note);
    buffer_free(&state.file);
}

static void get_health(void *context, struct request *request)
{
    (void)context;
    reply_json(request, 200, json_pack("{s:s}", "status", "ok"));
}

void cosigner_route(struct cosigner *cosigner, struct server_config *config)
{
    static const struct route routes[] = {
        {"POST", WITNESS_ADD_PATH, ROUTE_SLOW, add_checkpoint, WITNESS_MAX_BYTES},
        {"GET", "/health", 0, get_health, 0},
        {"GET", "/", ROUTE_PREFIX | ROUTE_SLOW | ROUTE_CROSS_ORIGIN, get_checkpoint, 0},
    };
    config->routes = routes;
    config->route_count = COUNT_OF(routes);
    config->context = cosigner;
}
