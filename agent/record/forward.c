#include "record/forward.h"

struct forwarding {
    struct recorder_config config;
    struct path spool;
    uint64_t goal; /* How many commits the run had when it was first seen, or 0. */
    uint64_t delivered;
    struct parcel parcel; /* Empty at the start and at the end. */
};

/* Under the lock: notes that the parcel has arrived, and packs the next. */
static enum status exchange(struct forwarding *job, struct error *err)
{
    struct parcel *parcel = &job->parcel;
    size_t arrived = parcel->count;
    parcel->count = 0;
    if (!path_exists(job->spool.text))
        return ST_OK;
    struct recorder *recorder;
    enum status st = recorder_open(&job->config, &recorder, err);
    if (st == ST_CONFLICT || st == ST_USAGE)
        return ST_OK; /* It is sandboxed, or was just finished, or is no run. */
    if (st != ST_OK)
        return st == ST_DENIED ? error_recast(err, ST_NOT_FOUND) : st;
    if (job->goal == 0)
        job->goal = recorder_chain(recorder)->commits;
    st = recorder_acknowledge(recorder, arrived > 0 ? &parcel->ids[arrived - 1] : NULL, err);
    job->delivered = recorder_delivered(recorder);
    if (st == ST_OK && job->delivered < job->goal)
        st = recorder_pack(recorder, parcel, err);
    recorder_close(recorder);
    return st;
}

enum status forward_run(struct destination *destination, const char *run,
                        const struct patience *patience, struct error *err)
{
    struct forwarding job = {
        .config = {destination, {0}, &io_system, run, RECORDER_REPORT},
        .spool = path_format("%s/" RECORDER_SPOOL_FOLDER "/%s", destination_home(destination), run),
    };
    const struct parcel *parcel = &job.parcel;
    enum status st = exchange(&job, err);
    while (st == ST_OK && parcel->count > 0) {
        const struct shipment shipment = {buffer_view(&parcel->request), parcel->ids,
                                          parcel->count};
        st = destination_append(destination, &shipment, patience, err);
        if (st == ST_OK)
            st = exchange(&job, err);
    }
    buffer_free(&job.parcel.request);
    if (st == ST_CONFLICT && job.delivered > 0)
        return recorder_blame_log(job.spool.text, err);
    return st;
}
