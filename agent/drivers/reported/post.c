#include "drivers/reported/post.h"

#include "core/text.h"
#include "drivers/reported/line.h"
#include "drivers/reported/memo.h"

#include <stdio.h>
#include <string.h>

#define FORMAT "idempotency"

static struct path key_path(const struct reporter *reporter, const struct post *post)
{
    struct hash name = hash_bytes(bytes_str(post->key));
    return path_format("%s/" RECORDER_RUNS_FOLDER "/%s/keys/%s",
                       destination_home(reporter->destination), post->run, hash_hex(&name).text);
}

static struct hash_hex digest(const struct post *post)
{
    const struct bytes parts[] = {bytes_str(post->key), bytes_str(post->seal ? "\n1\n" : "\n0\n"),
                                  bytes_trim(post->text)};
    struct hash hash = hash_parts(parts, COUNT_OF(parts));
    return hash_hex(&hash);
}

/* A key is saved before its commit is spooled, so after a crash it may name one that never came to
 * be. Once the spool is delivered, the log can tell. ST_NOT_FOUND: the key is free. */
static enum status recall(const struct reporter *reporter, const struct post *post,
                          const struct patience *patience, struct memo *memo, struct error *err)
{
    enum status st = memo_load(key_path(reporter, post).text, FORMAT, memo, err);
    if (st != ST_OK)
        return st == ST_NOT_FOUND ? st : error_recast(err, ST_IO);
    st = reporter_deliver(reporter, &(struct delivery){.run = post->run}, patience, err);
    if (st == ST_NOT_FOUND)
        return error_recast(err, ST_CONFLICT);
    return st == ST_OK ? destination_find(reporter->destination, &memo->commit, patience, err) : st;
}

static enum status add(const struct reporter *reporter, const struct post *post, struct line *line,
                       struct recorder *recorder, struct hash *commit, struct error *err)
{
    enum status st = reporter_begin(reporter, recorder, err);
    if (st == ST_OK)
        st = recorder_add(recorder, &line->record, commit, err);
    if (st == ST_OK && post->seal)
        st = recorder_seal(recorder, "done", NULL, bytes_str(""), err);
    if (st == ST_OK && post->key != NULL) {
        struct memo memo = {.commit = *commit};
        snprintf(memo.word, sizeof memo.word, "%s", digest(post).text);
        st = memo_save(key_path(reporter, post).text, FORMAT, &memo, err);
    }
    return st == ST_OK ? recorder_sync(recorder, err) : st;
}

static enum post_result record_anew(const struct reporter *reporter, const struct post *post,
                                    struct line *line, const struct patience *patience,
                                    struct hash *commit, struct error *err)
{
    struct recorder *recorder;
    if (reporter_lock(reporter, post->run, &recorder, err) != ST_OK)
        return POST_FAILED;
    bool begins = recorder_chain(recorder)->commits == 0;
    enum status st = add(reporter, post, line, recorder, commit, err);
    struct hash head = recorder_chain(recorder)->head;
    recorder_close(recorder);
    if (st != ST_OK)
        return POST_FAILED;
    struct delivery delivery = {post->run, begins ? &head : NULL, false};
    st = reporter_deliver(reporter, &delivery, patience, err);
    if (st == ST_OK)
        st = destination_find(reporter->destination, commit, patience, err);
    if (st == ST_OK)
        return POST_LOGGED;
    return delivery.withdrawn ? POST_FAILED : POST_SPOOLED;
}

static enum status read_post(const struct reporter *reporter, const struct post *post,
                             struct line *line, struct error *err)
{
    if (post->key != NULL && (post->key[0] == '\0' || strlen(post->key) > POST_KEY_MAX_BYTES))
        return error_set(err, ST_USAGE, "an Idempotency-Key is 1 to %d bytes", POST_KEY_MAX_BYTES);
    if (recorder_check_name(post->run, err) != ST_OK)
        return error_status(err);
    struct buffer text = {0};
    enum status st = text_normalize(post->text, &text, err);
    if (st == ST_OK)
        st = line_parse(bytes_trim(buffer_view(&text)), reporter->secrets, line, err);
    buffer_free(&text);
    return st == ST_OK ? ST_OK : error_wrap(err, "the body");
}

enum post_result post_record(const struct reporter *reporter, const struct post *post,
                             const struct patience *patience, struct hash *commit,
                             struct error *err)
{
    struct line line = {0};
    struct memo memo;
    enum post_result result = POST_FAILED;
    /* Asking first means that a log that is down leaves nothing behind for a retry to double. */
    if (read_post(reporter, post, &line, err) == ST_OK &&
        destination_check(reporter->destination, patience, err) == ST_OK) {
        enum status st =
            post->key != NULL ? recall(reporter, post, patience, &memo, err) : ST_NOT_FOUND;
        if (st == ST_NOT_FOUND) {
            result = record_anew(reporter, post, &line, patience, commit, err);
        } else if (st == ST_OK && strcmp(memo.word, digest(post).text) == 0) {
            *commit = memo.commit;
            result = POST_LOGGED;
        } else if (st == ST_OK) {
            error_format(err, ST_USAGE, "this Idempotency-Key was used for another request");
            result = POST_KEY_REUSED;
        }
    }
    line_free(&line);
    return result;
}
