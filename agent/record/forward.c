#include "record/forward.h"

#include "record/sender.h"

struct forwarding {
    struct recorder_config config;
    const struct retry_policy *policy;
    struct path spool;
    uint64_t goal; /* How many commits the run had when it was first seen, or 0. */
    struct error damage;
};

/* Holds the run's lock for this call alone. */
static enum status next_batch(void *context, struct commit_batch *batch, struct error *err)
{
    struct forwarding *job = context;
    struct recorder *recorder = NULL;
    enum status st =
        path_exists(job->spool.text) ? recorder_open(&job->config, &recorder, err) : ST_NOT_FOUND;
    if (st == ST_CONFLICT || st == ST_NOT_FOUND || st == ST_USAGE) {
        batch->count = 0; /* It is sandboxed, or was just finished, or is no run. */
        return ST_OK;
    }
    if (st != ST_OK)
        return st == ST_DENIED ? error_recast(err, ST_NOT_FOUND) : st;
    const struct chain chain = recorder_totals(recorder);
    bool is_first = job->goal == 0;
    bool is_damaged = recorder_check_spool(recorder, &job->damage) != ST_OK;
    if (is_first)
        job->goal = chain.commits;
    st = recorder_next_batch(recorder, batch, job->goal, err);
    recorder_close(recorder);
    /* Nothing is written to a damaged spool, so only the log knows if it was sent before. */
    struct error ignored;
    if (st == ST_OK && is_damaged && is_first && batch->count > 0 &&
        destination_find(job->config.destination, &chain.head, job->policy, &ignored) == ST_OK)
        batch->count = 0;
    return st;
}

enum status forward_run(struct destination *destination, const char *run,
                        const struct retry_policy *policy, struct error *err)
{
    struct forwarding forwarding = {
        .config = {destination, {0}, &io_system, run, RECORDER_FORWARD},
        .policy = policy,
        .spool = path_format("%s/" RECORDER_SPOOL_FOLDER "/%s", destination_home(destination), run),
    };
    const struct send_job job = {destination, forwarding.spool.text, next_batch, &forwarding};
    enum status st = send_batches(&job, (struct retry){.policy = policy}, err);
    if (st != ST_OK || forwarding.damage.status == ST_OK)
        return st;
    *err = forwarding.damage;
    return error_status(err);
}
