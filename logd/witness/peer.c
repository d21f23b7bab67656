#include "witness/peer.h"

#include "base/signer.h"
#include "witness/protocol.h"
#include "witness/rollback.h"

#include <inttypes.h>
#include <string.h>

#define TIMEOUT_MS 10000

static enum status send_request(struct peer *peer, const char *path, struct http_request request,
                                struct error *err)
{
    const char *base = peer->witness->url;
    size_t len = strlen(base);
    struct path url = path_format("%.*s%s", (int)(len - (base[len - 1] == '/')), base, path);
    request.url = url.text;
    request.max_bytes = WITNESS_MAX_BYTES;
    request.cancelled = peer->cancelled;
    request.context = peer->context;
    return http_send(peer->http, &request, &peer->reply, err);
}

bool peer_shows_rollback(struct peer *peer, uint64_t timeout_ms)
{
    struct error ignored;
    struct bytes origin = bytes_str(signer_public(peer->config->signers[0])->name);
    struct path path = path_format("/%s/checkpoint", witness_origin_hash(origin).text);
    return send_request(peer, path.text, (struct http_request){.timeout_ms = timeout_ms},
                        &ignored) == ST_OK &&
           peer->reply.status == 200 &&
           rollback_check(peer->log, peer->config, buffer_view(&peer->reply.body),
                          path_format("the witness %s", peer->witness->name).text);
}

struct offer {
    struct witness_request request;
    uint64_t size;
};

static enum status prove(const struct log_view *view, void *context, struct error *err)
{
    struct offer *offer = context;
    return index_prove_consistency(view->index, &view->tree, offer->request.old_size, offer->size,
                                   &offer->request.proof, err);
}

static enum status send_offer(struct peer *peer, struct bytes note, uint64_t size,
                              struct error *err)
{
    struct offer offer = {{.old_size = peer->old_size, .checkpoint = note}, size};
    struct buffer body = {0};
    enum status st = log_read(peer->log, NULL, prove, &offer, err);
    if (st == ST_OK) {
        witness_request_encode(&offer.request, &body);
        st = buffer_check(&body, err);
    }
    struct http_request request = {
        .content_type = "text/plain", .body = buffer_view(&body), .timeout_ms = TIMEOUT_MS};
    if (st == ST_OK)
        st = send_request(peer, WITNESS_ADD_PATH, request, err);
    buffer_free(&body);
    return st;
}

static enum status take_cosignature(struct peer *peer, const struct checkpoint *checkpoint,
                                    struct buffer *line, struct error *err)
{
    struct buffer joined = {0};
    struct note note;
    struct note_signature signature;
    buffer_append(&joined, checkpoint->note.text);
    buffer_append_str(&joined, "\n");
    buffer_append(&joined, buffer_view(&peer->reply.body));
    enum status st = note_parse(buffer_view(&joined), &note, err);
    /* An empty line in the reply would move the end of the text. */
    note.text = checkpoint->note.text;
    if (st == ST_OK)
        st = note_verify(&note, &peer->witness->key, &signature, err);
    buffer_clear(line);
    if (st == ST_OK) {
        buffer_append(line, signature.line);
        st = buffer_check(line, err);
    }
    buffer_free(&joined);
    return st == ST_OK ? ST_OK : error_wrap(err, "its reply");
}

/* A 409 names the size that the witness is at. Some send an empty one for a fork. */
static enum status take_refusal(struct peer *peer, uint64_t size, struct error *err)
{
    struct bytes body = bytes_trim(buffer_view(&peer->reply.body));
    long status = peer->reply.status;
    uint64_t claimed;
    if (status != 409 && status != 422)
        return error_set(err, ST_UNAVAILABLE, "it answered %ld: %.*s", status, BYTES_ARG(body));
    if (status == 422 || !bytes_to_u64(body, &claimed) || claimed == peer->old_size)
        return error_set(err, ST_CONFLICT,
                         "it claims that our tree of size %" PRIu64 " does not extend the one that "
                         "it cosigned",
                         size);
    if (claimed > size)
        return error_set(err, ST_CONFLICT,
                         "it claims to have cosigned size %" PRIu64 ", and we are at %" PRIu64,
                         claimed, size);
    peer->old_size = claimed;
    return ST_OK;
}

enum status peer_cosign(struct peer *peer, struct bytes note, struct buffer *line,
                        struct error *err)
{
    struct checkpoint checkpoint;
    enum status st = checkpoint_parse(note, &checkpoint, err);
    for (int tries = 0; st == ST_OK && tries < 2; tries++) {
        st = send_offer(peer, note, checkpoint.tree.size, err);
        if (st == ST_OK && peer->reply.status == 200) {
            peer->old_size = checkpoint.tree.size;
            return take_cosignature(peer, &checkpoint, line, err);
        }
        if (st == ST_OK)
            st = take_refusal(peer, checkpoint.tree.size, err);
    }
    return st != ST_OK ? st : error_set(err, ST_UNAVAILABLE, "it keeps naming another size");
}

void peer_close(struct peer *peer)
{
    http_close(peer->http);
    buffer_free(&peer->reply.body);
}
