#include "sandbox/limits/scratch.h"

#include "sandbox/folders.h"
#include "sandbox/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/statfs.h>

void scratch_init(struct scratch *scratch)
{
    scratch->proc = -1;
    for (size_t i = 0; i < SCRATCH_FOLDER_COUNT; i++) {
        scratch->folders[i] = -1;
        atomic_init(&scratch->found_full[i], false);
    }
}

bool scratch_open(struct scratch *scratch, const struct settings *settings, int root)
{
    struct path on_disk;
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    for (enum scratch_folder i = 0; i < SCRATCH_FOLDER_COUNT; i++)
        if (!folders_source(settings, i, &on_disk) &&
            (scratch->folders[i] = openat(root, scratch_folders[i] + 1, flags)) < 0)
            return false;
    scratch->proc = openat(root, "proc", flags);
    return scratch->proc >= 0;
}

uint64_t scratch_check(struct scratch *scratch, const struct sandbox_sink *sink, uint64_t step)
{
    uint64_t used = 0;
    for (size_t i = 0; i < SCRATCH_FOLDER_COUNT; i++) {
        struct statfs info;
        if (scratch->folders[i] < 0 || fstatfs(scratch->folders[i], &info) != 0)
            continue;
        used += (info.f_blocks - info.f_bfree) * (uint64_t)info.f_bsize;
        if (atomic_exchange(&scratch->found_full[i], info.f_bfree == 0) || info.f_bfree > 0)
            continue;
        char detail[80];
        snprintf(detail, sizeof detail, "limit of %" PRIu64 " bytes in %s",
                 info.f_blocks * (uint64_t)info.f_bsize, scratch_folders[i]);
        sink_report(sink, step, SANDBOX_RESOURCE,
                    &(struct sandbox_attempt){"disk", SANDBOX_BLOCKED, .action = "exceed",
                                              .error = ENOSPC, .detail = detail});
    }
    return used;
}

void scratch_close(struct scratch *scratch)
{
    io_close(&scratch->proc);
    for (size_t i = 0; i < SCRATCH_FOLDER_COUNT; i++)
        io_close(&scratch->folders[i]);
}
