/* What recorder.c and recorder_open.c share. */
#ifndef NIGHTLOG_RECORD_RECORDER_STATE_H
#define NIGHTLOG_RECORD_RECORDER_STATE_H

#include "record/provenance.h"
#include "record/recorder.h"
#include "record/sender.h"
#include "record/spool_file.h"

#include <pthread.h>

struct recorder {
    struct destination *destination;
    struct masker masker;
    enum recorder_mode mode;
    char run[RUN_NAME_MAX_BYTES + 1];
    struct path folder;
    int folder_fd; /* Holds the run's lock. */
    void (*on_delivery)(void *context);
    void *context;

    /* Held while the disk is synced, but never while the log is asked. Take it before the next. */
    pthread_mutex_t spool_lock;
    struct spool_file spool;
    struct sender *sender;
    enum status write_failure; /* Of the last attempt to spool or sync. */

    /* Never held during a sync, so adding does not wait for one. */
    pthread_mutex_t chain_lock;
    struct chain chain;
    struct buffer unspooled; /* Items, as a SPOOL_ITEMS record has them. */
    uint64_t delivered;
    struct provenance provenance;
    bool provenance_failed; /* The last attempt to write the file. */
};

#endif
