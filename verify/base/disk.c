#include "base/disk.h"

#include <sys/statvfs.h>

#define MAX_MARGIN_BYTES ((uint64_t)32 << 20)
#define FULL_BELOW_BYTES ((uint64_t)256 << 10)
#define LEAST_INODES 32

struct disk disk_measure(const char *path)
{
    struct statvfs info;
    if (statvfs(path, &info) != 0 || info.f_blocks == 0)
        return (struct disk){UINT64_MAX, MAX_MARGIN_BYTES};
    uint64_t eighth = (uint64_t)info.f_blocks * info.f_frsize / 8;
    bool out_of_inodes = info.f_files > 0 && info.f_favail < LEAST_INODES;
    return (struct disk){
        .free_bytes = out_of_inodes ? 0 : (uint64_t)info.f_bavail * info.f_frsize,
        .margin_bytes = eighth < MAX_MARGIN_BYTES ? eighth : MAX_MARGIN_BYTES,
    };
}

bool disk_is_full(struct disk disk)
{
    return disk.free_bytes < FULL_BELOW_BYTES && disk.free_bytes < disk.margin_bytes / 16;
}
