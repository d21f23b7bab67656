/* The worker that follows a death. Any process of this home may be the one that finishes the run,
 * and the run may have been sealed before its worker died, so the log is asked how it ended. */
#include "service/worker.h"

#include "base/clock.h"
#include "base/program.h"
#include "base/signer.h"
#include "core/dcbor.h"
#include "run/cancel.h"
#include "run/masking.h"
#include "run/recovery.h"
#include "run/run.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define PAUSE_MS 50

static const struct patience patience = {PATIENCE_FOREVER, false, cancel_requested};

static struct path in_home(const struct destination *destination, const char *folder,
                           const char *id)
{
    return path_format("%s/%s/%s", destination_home(destination), folder, id);
}

static bool run_is_held(const struct destination *destination, const char *id)
{
    int fd = open(in_home(destination, RECORDER_RUNS_FOLDER, id).text,
                  O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool held = flock(fd, LOCK_SH | LOCK_NB) != 0;
    close(fd);
    return held;
}

/* Returns once the run's spool is gone, or is left though nobody holds it. */
static enum status recover(struct destination *destination, struct secrets *secrets, const char *id,
                           struct error *err)
{
    for (;;) {
        bool held = id != NULL && run_is_held(destination, id);
        enum status st = recovery_finish_runs(destination, secrets, &patience, err);
        if (st != ST_OK || id == NULL || (!held && !run_is_held(destination, id)))
            return st;
        if (cancel_requested())
            return error_set(err, ST_UNAVAILABLE, "stopped");
        clock_sleep_ms(PAUSE_MS);
    }
}

static enum status read_answer(struct log_client *log, const struct commit *seal, json_t *report,
                               struct error *err)
{
    struct blob_ref ref;
    struct buffer blob = {0};
    struct bytes content;
    if (!commit_find_blob(seal, "answer", &ref))
        return ST_OK;
    enum status st = log_get(log, path_format("/v1/blobs/%s", hash_hex(&ref.hash).text).text,
                             BLOB_MAX_BYTES, &blob, err);
    if (st == ST_OK && (st = blob_check(buffer_view(&blob), &ref, &content, err)) == ST_OK)
        task_status_set_text(report, "answer", content);
    buffer_free(&blob);
    return st == ST_GONE ? ST_OK : st;
}

static enum status read_seal(const struct commit *seal, const struct destination *destination,
                             const char *id, json_t *report, struct error *err)
{
    static const char *const totals[] = {"steps", "findings", "warnings"};
    const uint8_t *own_key = signer_public(destination_signer(destination))->bytes;
    struct bytes status = {0}, reason = {0};
    if (!bytes_is(seal->kind, "seal") || !bytes_is(seal->run, id) ||
        !bytes_equal(bytes_of(seal->signer, KEY_BYTES), bytes_of(own_key, KEY_BYTES)) ||
        !dcbor_get_text(seal->body, "status", &status))
        return error_set(err, ST_MALFORMED, "the run does not end with a seal of this agent");
    if (commit_verify(seal, err) != ST_OK)
        return error_status(err);
    dcbor_get_text(seal->body, "reason", &reason);
    task_status_set_text(report, "state", status);
    task_status_set_text(report, "reason", reason);
    for (size_t i = 0; i < COUNT_OF(totals); i++) {
        int64_t total = 0;
        if (dcbor_get_int(seal->body, totals[i], &total))
            json_object_set_new(report, totals[i], json_integer(total));
    }
    return ST_OK;
}

static enum status fetch_ending(struct destination *destination, const char *id, json_t *report,
                                struct error *err)
{
    struct log_client *log = destination_client(destination);
    struct buffer entry = {0};
    struct commit seal;
    json_t *run;
    enum status st = log_get_json(log, path_format("/v1/runs/%s?limit=1", id).text, &run, err);
    json_int_t last = json_integer_value(json_object_get(run, "last_index"));
    json_decref(run);
    if (st == ST_OK)
        st =
            log_get(log, path_format("/v1/entries/%lld", last).text, COMMIT_MAX_BYTES, &entry, err);
    if (st == ST_OK)
        st = commit_parse(buffer_view(&entry), &seal, err);
    if (st == ST_OK)
        st = read_seal(&seal, destination, id, report, err);
    if (st == ST_OK)
        st = read_answer(log, &seal, report, err);
    buffer_free(&entry);
    return st;
}

static enum worker_exit report_ending(struct destination *destination, const char *id)
{
    struct path folder = in_home(destination, RECORDER_RUNS_FOLDER, id);
    struct path spool = in_home(destination, RECORDER_SPOOL_FOLDER, id);
    json_t *report = json_object();
    struct error err;
    enum status st;
    while ((st = fetch_ending(destination, id, report, &err)) == ST_UNAVAILABLE &&
           destination_check(destination, &patience, &err) == ST_OK && !cancel_requested())
        clock_sleep_ms(PAUSE_MS);
    bool began = st == ST_OK || path_exists(spool.text) ||
                 path_exists(path_join(folder.text, RECORDER_PROVENANCE_FILE).text);
    if (st == ST_UNAVAILABLE || !began) {
        json_decref(report);
        rmdir(folder.text);
        return st == ST_UNAVAILABLE ? WORKER_UNFINISHED : WORKER_NOT_BEGUN;
    }
    if (!task_state_is_final(report)) {
        if (path_exists(spool.text))
            error_format(&err, ST_IO, "the rest of its run stays in %s", spool.text);
        error_prefix(&err, "its worker was cut short, and its seal cannot be read");
        task_status_set_text(report, "state", bytes_str(run_status_name(RUN_INTERRUPTED)));
        task_status_set_text(report, "reason", bytes_str(err.message));
    }
    if (!path_exists(spool.text))
        json_object_set_new(report, "recorded", json_true());
    worker_report(report);
    return WORKER_OK;
}

enum worker_exit worker_settle(const struct options *options, const char *id)
{
    struct destination *destination = NULL;
    struct secrets *secrets = NULL;
    struct error err;
    enum worker_exit exit = WORKER_OK;
    enum status st = cancel_install(&err);
    if (st == ST_OK)
        st = destination_open(options, &destination, &err);
    if (st == ST_OK)
        st = masking_open(options, destination_signer(destination), &secrets, &err);
    if (st == ST_OK)
        st = destination_check(destination, &patience, &err);
    if (st == ST_OK)
        st = recover(destination, secrets, id, &err);
    if (st == ST_OK && id != NULL)
        exit = report_ending(destination, id);
    sandbox_clear_stale();
    secrets_close(secrets);
    destination_close(destination);
    if (st == ST_OK || cancel_requested())
        return st == ST_OK ? exit : WORKER_UNFINISHED;
    program_say("%s", err.message);
    return WORKER_HALT;
}
