/* Runs of distinct, signed commits of about 1 KB. */
#ifndef NIGHTLOG_BENCH_WORKLOAD_H
#define NIGHTLOG_BENCH_WORKLOAD_H

#include "base/signer.h"
#include "core/commit.h"

struct workload {
    struct signer *signer;
    const char *origin;
    const char *prefix; /* Run i is called "<prefix>-<i>". */
    bool blobs;         /* One of 1 KB for each commit. */
};

struct run_writer {
    const struct workload *workload;
    char name[RUN_NAME_MAX_BYTES + 1];
    uint64_t length; /* Commit length - 1 is the seal, unless it is the first. */
    uint64_t seq;
    struct hash head;
    uint64_t random;
};

struct run_writer run_begin(const struct workload *workload, size_t i, uint64_t length);
/* Appends the body of a request with the run's next `count` commits. */
void run_write(struct run_writer *run, size_t count, struct buffer *out);

#endif
