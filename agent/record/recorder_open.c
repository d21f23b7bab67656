/* Begins or resumes a run's files, and leaves them in order. */
#include "record/recorder_state.h"

#include "base/disk.h"
#include "base/program.h"
#include "record/run_folder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static struct path provenance_path(const struct recorder *recorder)
{
    return path_join(recorder->folder.text, RECORDER_PROVENANCE_FILE);
}

/* provenance.log outlasts the spool, and so marks the name as used. */
static enum status begin_run(struct recorder *recorder, struct error *err)
{
    if (recorder->mode == RECORDER_BEGIN) {
        uint64_t share = disk_measure(recorder->folder.text).margin_bytes / 2;
        recorder->spool.reserve_bytes =
            share < RECORDER_RESERVE_BYTES ? share : RECORDER_RESERVE_BYTES;
    }
    enum status st = spool_file_create(&recorder->spool, recorder->mode == RECORDER_REPORT, err);
    if (st == ST_OK)
        st = provenance_open(&recorder->provenance, provenance_path(recorder).text, err);
    if (st != ST_OK)
        recorder_discard(recorder);
    return st;
}

static enum status resume_run(struct recorder *recorder, struct error *err)
{
    struct spool_file *spool = &recorder->spool;
    const struct spool_contents *contents = &spool->contents;
    enum status st = spool_file_open(spool, provenance_replay, &recorder->provenance, err);
    if (st != ST_OK)
        return st;
    struct hash owner = spool_owner_hash(spool->owner);
    bool is_empty = contents->end.chain.commits == 0 && !contents->damaged;
    if (!is_empty && !hash_equal(&contents->owner, &owner))
        return error_set(err, ST_DENIED, "it was begun with another log or key (the log %s)",
                         contents->origin);
    if (contents->damaged)
        return recorder->mode == RECORDER_FORWARD ? ST_OK : spool_file_damage(spool, err);
    if (recorder->mode != RECORDER_ADOPT && !contents->end.chain.reported)
        return error_set(err, ST_CONFLICT, "it is a sandboxed run");
    if (is_empty)
        return recorder->mode == RECORDER_REPORT ? begin_run(recorder, err) : ST_OK;
    st = spool_file_resume(spool, err);
    if (st != ST_OK)
        return st;
    /* What is spooled already is delivered with or without provenance.log. */
    st = provenance_open(&recorder->provenance, provenance_path(recorder).text, err);
    return recorder->mode == RECORDER_REPORT ? st : ST_OK;
}

static enum status open_files(struct recorder *recorder, struct error *err)
{
    const char *folder = recorder->folder.text;
    const char *spool = recorder->spool.path.text;
    enum recorder_mode mode = recorder->mode;
    enum status st = folder_make(recorder->spool.io, path_parent(folder).text, 0700, err);
    if (st == ST_OK)
        st = folder_make(recorder->spool.io, path_parent(spool).text, 0700, err);
    if (st == ST_OK)
        st = mode == RECORDER_REPORT || mode == RECORDER_FORWARD
                 ? run_folder_lock_reported(folder, spool, &recorder->folder_fd, err)
                 : run_folder_try_lock(folder, &recorder->folder_fd, err);
    if (st != ST_OK)
        return st;
    bool is_open = path_exists(spool);
    if (is_open && mode != RECORDER_BEGIN)
        return resume_run(recorder, err);
    if (mode == RECORDER_ADOPT || mode == RECORDER_FORWARD) {
        rmdir(folder); /* Succeeds only if locking it made it. */
        return error_set(err, ST_NOT_FOUND, "it is not open");
    }
    if (is_open || path_exists(provenance_path(recorder).text))
        return error_set(err, ST_CONFLICT, "it exists already, in %s", folder);
    return begin_run(recorder, err);
}

static void free_recorder(struct recorder *recorder)
{
    io_close(&recorder->spool.fd);
    provenance_free(&recorder->provenance);
    io_close(&recorder->folder_fd);
    buffer_free(&recorder->unspooled);
    free(recorder);
}

enum status recorder_open(const struct recorder_config *config, struct recorder **out,
                          struct error *err)
{
    *out = NULL;
    enum status st = recorder_check_name(config->run, err);
    if (st != ST_OK)
        return st;
    struct recorder *recorder = malloc(sizeof *recorder);
    if (recorder == NULL)
        return error_no_memory(err);
    const char *home = destination_home(config->destination);
    *recorder = (struct recorder){
        .destination = config->destination,
        .masker = config->masker,
        .mode = config->mode,
        .folder = path_format("%s/" RECORDER_RUNS_FOLDER "/%s", home, config->run),
        .folder_fd = -1,
        .spool_lock = PTHREAD_MUTEX_INITIALIZER,
        .spool.io = config->io,
        .spool.owner = {bytes_str(destination_origin(config->destination)),
                        signer_public(destination_signer(config->destination))->bytes},
        .spool.path = path_format("%s/" RECORDER_SPOOL_FOLDER "/%s", home, config->run),
        .spool.fd = -1,
        .chain_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    /* The draft is kept out of the spools' folder, so that every name there is a run. */
    recorder->spool.draft = path_join(recorder->folder.text, "spool" FILE_DRAFT_SUFFIX);
    snprintf(recorder->run, sizeof recorder->run, "%s", config->run);
    provenance_init(&recorder->provenance);
    if (open_files(recorder, err) != ST_OK) {
        free_recorder(recorder);
        return error_wrap(err, "run %s", config->run);
    }
    recorder->chain = recorder->spool.contents.end.chain;
    recorder->delivered = recorder->spool.contents.delivered;
    *out = recorder;
    return ST_OK;
}

enum status recorder_check_spool(const struct recorder *recorder, struct error *err)
{
    if (!recorder->spool.contents.damaged || spool_file_damage(&recorder->spool, err) == ST_OK)
        return ST_OK;
    return error_wrap(err, "run %s", recorder->run);
}

const char *recorder_why_unsealed(const struct recorder *recorder)
{
    return recorder->spool.contents.ended;
}

void recorder_discard(struct recorder *recorder)
{
    struct error ignored;
    sender_stop(recorder->sender);
    recorder->sender = NULL;
    provenance_free(&recorder->provenance);
    provenance_init(&recorder->provenance);
    unlink(provenance_path(recorder).text);
    enum status st = spool_file_remove(&recorder->spool, &ignored);
    if (st == ST_OK || st == ST_NOT_FOUND)
        rmdir(recorder->folder.text);
}

/* The text becomes the reason in the seal that the next start signs. */
static void note_why_unsealed(struct recorder *recorder)
{
    const char *cause = recorder->write_failure == ST_OK ? "stopped without sealing the run"
                        : recorder->write_failure == ST_FULL
                            ? "stopped, as its disk was full"
                            : "stopped, as it could not write its spool";
    uint64_t lost = recorder->chain.commits - recorder->spool.contents.end.chain.commits;
    char why[SPOOL_NOTE_MAX_BYTES + 1];
    if (lost == 0)
        snprintf(why, sizeof why, "the agent %s", cause);
    else
        snprintf(why, sizeof why, "the agent %s, and lost %" PRIu64 " commit%s that it had signed",
                 cause, lost, lost == 1 ? "" : "s");
    spool_file_note_ending(&recorder->spool, why);
}

static void leave_spool(struct recorder *recorder)
{
    struct spool_file *spool = &recorder->spool;
    const struct chain *spooled = &spool->contents.end.chain;
    if (recorder->chain.commits == 0)
        recorder_discard(recorder);
    else if (recorder->mode == RECORDER_BEGIN && !spooled->sealed)
        note_why_unsealed(recorder);
    else if (spool->contents.delivered < spooled->commits)
        spool_file_sync_mark(spool);
    else if (spool->holds_delivered && !provenance_is_behind(&recorder->provenance))
        spool_file_compact(spool, true); /* Keep no copy of what the log may be asked to erase. */
}

void recorder_close(struct recorder *recorder)
{
    if (recorder == NULL)
        return;
    sender_stop(recorder->sender);
    recorder->sender = NULL;
    bool all_spooled = recorder->unspooled.len == 0 && recorder->write_failure == ST_OK;
    int code = all_spooled ? provenance_write(&recorder->provenance) : 0;
    if (code != 0 && recorder->spool.fd < 0)
        program_say("warning: %s lacks some findings (%s); the log has them all",
                    provenance_path(recorder).text, strerror(code));
    if (recorder->spool.fd >= 0 && !recorder->spool.contents.damaged)
        leave_spool(recorder);
    free_recorder(recorder);
}
