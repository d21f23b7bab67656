#include "sandbox/docker/stage.h"

#include "base/files.h"
#include "sandbox/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Not TMPDIR, which a step might be shown. The owner's process ID and PID namespace follow. */
#define PREFIX "/tmp/nightlog-docker-"

void stage_open(struct stage *stage)
{
    *stage = (struct stage){0};
    snprintf(stage->folder, sizeof stage->folder, PREFIX "%d-%" PRIu64 "-XXXXXX", getpid(),
             kernel_pid_namespace());
    if (!mkdtemp(stage->folder))
        *stage = (struct stage){.failure = errno};
}

static bool name_next(struct stage *stage)
{
    snprintf(stage->last, sizeof stage->last, "%s/%u", stage->folder, stage->count++);
    return stage->failure == 0;
}

const char *stage_file(struct stage *stage, mode_t mode, struct bytes content)
{
    if (name_next(stage)) {
        int fd = open(stage->last, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        stage->failure =
            fd < 0 || fchmod(fd, mode) != 0 ? errno : io_system.write_all(NULL, fd, content, 0);
        io_close(&fd);
    }
    return stage->last;
}

const char *stage_folder(struct stage *stage, mode_t mode)
{
    if (name_next(stage) && (mkdir(stage->last, 0700) != 0 || chmod(stage->last, mode) != 0))
        stage->failure = errno;
    return stage->last;
}

void stage_close(struct stage *stage)
{
    if (stage->folder[0])
        folder_remove(stage->folder);
    *stage = (struct stage){0};
}

/* A process ID means nothing in another PID namespace. Older agents wrote no namespace. */
static bool has_dead_owner(const char *folder)
{
    char *rest;
    pid_t owner = (pid_t)strtol(folder + strlen(PREFIX), &rest, 10);
    if (strlen(rest) > strlen("-XXXXXX") && strtoull(rest + 1, NULL, 10) != kernel_pid_namespace())
        return false;
    return kernel_pid_is_free(owner);
}

void stage_clear_stale(void)
{
    glob_t found = {0};
    glob(PREFIX "[1-9]*-??????", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *folder = found.gl_pathv[i];
        struct stat info;
        if (lstat(folder, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
            has_dead_owner(folder))
            folder_remove(folder);
    }
    globfree(&found);
}
