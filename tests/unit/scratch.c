#include "unit/scratch.h"

#include "base/files.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static struct path before, scratch;

int scratch_enter(void **state)
{
    struct path name = {"/tmp/nightlog-unit-XXXXXX"};
    (void)state;
    return getcwd(before.text, sizeof before.text) == NULL || mkdtemp(name.text) == NULL ||
           realpath(name.text, scratch.text) == NULL || chdir(scratch.text) != 0;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

int scratch_leave(void **state)
{
    (void)state;
    return chdir(before.text) != 0 ||
           nftw(scratch.text, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0;
}

const char *scratch_path(void)
{
    return scratch.text;
}

void scratch_write(const char *path, const char *text, mode_t mode)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    REQUIRE(fd >= 0 && fchmod(fd, mode) == 0 && io_write_stream(fd, bytes_str(text)) == 0,
            "cannot write %s", path);
    close(fd);
}
