/* A disk that fails and loses power. It keeps real files in a scratch folder as its page cache, and
 * tracks which of their bytes and names a sync has made durable. One thread at a time. */
#ifndef NIGHTLOG_TESTS_FAKE_DISK_H
#define NIGHTLOG_TESTS_FAKE_DISK_H

#include "base/io.h"

struct fake_disk;

/* A sync that fails drops what it should have written, as Linux does: it stays readable, and no
 * later sync writes it. */
enum fault {
    FAULT_EIO,    /* The call does nothing. */
    FAULT_SHORT,  /* ENOSPC, after half of a write. */
    FAULT_LANDED, /* EIO, although the call had its whole effect. */
    FAULT_CRASH,  /* Half of a write, and no call works from then on. */
    FAULT_COUNT,
};

enum survival { /* Of what was not synced. */
    SURVIVES_NONE,
    SURVIVES_SOME,
    SURVIVES_ALL,
    SURVIVAL_COUNT,
};

struct fake_disk *fake_disk_create(void);
void fake_disk_free(struct fake_disk *disk);
const struct io *fake_disk_io(struct fake_disk *disk);
const char *fake_disk_folder(const struct fake_disk *disk);

/* Counts calls from 1 again, and fails that one; 0 fails none. */
void fake_disk_fail(struct fake_disk *disk, uint64_t call, enum fault fault);
uint64_t fake_disk_calls(const struct fake_disk *disk);
/* Sees the data of every write, failed or not. */
void fake_disk_watch(struct fake_disk *disk, void (*watch)(void *context, struct bytes data),
                     void *context);

/* No file may be open for these. */
void fake_disk_lose_power(struct fake_disk *disk, enum survival survival, uint64_t seed);
void fake_disk_copy(struct fake_disk *to, const struct fake_disk *from); /* What is durable. */
bool fake_disk_holds(const struct fake_disk *disk, struct bytes needle); /* In any file. */

#endif
