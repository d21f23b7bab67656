#include "recorder/relay.h"

struct relay {
    struct recorder_config config;
    struct path spool;
    uint64_t goal; /* How many commits the run had when it was first seen, or 0. */
    uint64_t delivered;
    struct parcel parcel; /* Empty at the start and at the end. */
};

/* Under the lock: notes that the parcel has arrived, and packs the next. */
static enum status exchange(struct relay *relay, struct error *err)
{
    struct parcel *parcel = &relay->parcel;
    size_t arrived = parcel->count;
    parcel->count = 0;
    if (!path_exists(relay->spool.text))
        return ST_OK;
    struct recorder *recorder;
    enum status st = recorder_open(&relay->config, &recorder, err);
    if (st == ST_CONFLICT || st == ST_USAGE)
        return ST_OK; /* It is sandboxed, or was just finished, or is no run. */
    if (st != ST_OK)
        return st == ST_DENIED ? error_recast(err, ST_NOT_FOUND) : st;
    if (relay->goal == 0)
        relay->goal = recorder_chain(recorder)->commits;
    st = recorder_acknowledge(recorder, arrived > 0 ? &parcel->ids[arrived - 1] : NULL, err);
    relay->delivered = recorder_delivered(recorder);
    if (st == ST_OK && relay->delivered < relay->goal)
        st = recorder_pack(recorder, parcel, err);
    recorder_close(recorder);
    return st;
}

enum status relay_run(struct destination *destination, const char *run,
                      const struct patience *patience, struct error *err)
{
    struct relay relay = {
        .config = {destination, NULL, &io_system, run, RECORDER_REPORT},
        .spool = path_format("%s/" RECORDER_SPOOL_FOLDER "/%s", destination_home(destination), run),
    };
    const struct parcel *parcel = &relay.parcel;
    enum status st = exchange(&relay, err);
    while (st == ST_OK && parcel->count > 0) {
        const struct shipment shipment = {buffer_view(&parcel->request), parcel->ids,
                                          parcel->count};
        st = destination_append(destination, &shipment, patience, err);
        if (st == ST_OK)
            st = exchange(&relay, err);
    }
    buffer_free(&relay.parcel.request);
    if (st == ST_CONFLICT && relay.delivered > 0)
        return recorder_blame_log(relay.spool.text, err);
    return st;
}
