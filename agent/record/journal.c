#include "record/journal.h"

#include "base/signer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static struct path provenance_path(const struct journal *journal)
{
    return path_join(journal->folder.text, RECORDER_PROVENANCE_FILE);
}

static const uint8_t *signer_key(const struct journal *journal)
{
    return signer_public(destination_signer(journal->destination))->bytes;
}

static void put_header(const struct journal *journal, const struct chain *chain, struct buffer *out)
{
    spool_put_header(out, destination_origin(journal->destination), signer_key(journal), chain);
}

static void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* The lock is on the folder itself. A discarded run's folder is removed under its lock, so one that
 * is no longer there once it is locked is made again. */
static enum status lock_folder(struct journal *journal, bool wait, struct error *err)
{
    const char *path = journal->folder.text;
    for (;;) {
        close_fd(&journal->folder_fd);
        if (mkdir(path, 0700) != 0 && errno != EEXIST)
            return error_system(err, errno, "%s", path);
        journal->folder_fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        struct stat held;
        struct stat named;
        if (journal->folder_fd >= 0 &&
            flock(journal->folder_fd, wait ? LOCK_EX : LOCK_EX | LOCK_NB) == 0 &&
            fstat(journal->folder_fd, &held) == 0 && stat(path, &named) == 0) {
            if (held.st_ino == named.st_ino)
                return ST_OK;
        } else if (errno == EWOULDBLOCK) {
            return error_set(err, ST_CONFLICT, "another process is running it");
        } else if (errno != ENOENT && errno != EINTR) {
            return error_system(err, errno, "lock %s", path);
        }
    }
}

static enum status read_spool(const struct journal *journal, struct spool_contents *contents,
                              struct error *err)
{
    struct buffer file = {0};
    enum status st = file_read(journal->spool.text, SIZE_MAX / 2, &file, err);
    if (st == ST_OK && spool_parse(buffer_view(&file), contents, err) != ST_OK)
        st = error_wrap(err, "%s", journal->spool.text);
    if (st == ST_OK && contents->chain.commits > 0 &&
        !(bytes_is(contents->origin, destination_origin(journal->destination)) &&
          bytes_equal(contents->signer, bytes_of(signer_key(journal), KEY_BYTES))))
        st = error_set(err, ST_DENIED, "it was begun with another log or key (the log %.*s)",
                       BYTES_ARG(contents->origin));
    contents->origin = contents->signer = (struct bytes){0};
    buffer_free(&file);
    return st;
}

/* A sandboxed run holds its lock for hours, and a report has no business waiting for it. */
static enum status lock_for_report(struct journal *journal, struct error *err)
{
    enum status st = lock_folder(journal, false, err);
    if (st != ST_CONFLICT)
        return st;
    struct spool_contents contents = {0};
    struct error ignored;
    st = read_spool(journal, &contents, &ignored);
    buffer_free(&contents.pending);
    if ((st == ST_OK || st == ST_DENIED) && contents.whole_bytes > 0 && !contents.chain.reported)
        return error_set(err, ST_CONFLICT, "it is a sandboxed run");
    return lock_folder(journal, true, err);
}

static enum status open_spool(struct journal *journal, int flags, struct error *err)
{
    const struct io *io = journal->io;
    int code = io->open(io->context, journal->spool.text, O_RDWR | flags, 0600, &journal->spool_fd);
    if (code != 0) {
        journal->spool_fd = -1;
        return error_system(err, code, "%s", journal->spool.text);
    }
    /* The process that wrote it may have died before it synced. */
    journal->unsynced = journal->name_unsynced = true;
    return ST_OK;
}

static enum status start_spool(struct journal *journal, const struct chain *chain,
                               struct error *err)
{
    struct buffer header = {0};
    put_header(journal, chain, &header);
    enum status st = open_spool(journal, O_CREAT | O_TRUNC, err);
    if (st == ST_OK)
        st = journal_append(journal, &header, err);
    buffer_free(&header);
    return st == ST_OK ? journal_add_rows(journal, bytes_str(""), err) : st;
}

static enum status resume_spool(struct journal *journal, enum recorder_mode mode,
                                struct spool_contents *contents, struct error *err)
{
    enum status st = read_spool(journal, contents, err);
    if (st != ST_OK)
        return st;
    if (mode == RECORDER_REPORT && contents->whole_bytes > 0 && !contents->chain.reported)
        return error_set(err, ST_CONFLICT, "it is a sandboxed run");
    if (contents->chain.commits == 0) {
        contents->chain.reported = mode == RECORDER_REPORT;
        return start_spool(journal, &contents->chain, err);
    }
    st = open_spool(journal, 0, err);
    journal->end = contents->whole_bytes;
    const struct io *io = journal->io;
    int code = st == ST_OK ? io->truncate(io->context, journal->spool_fd, journal->end) : 0;
    return code == 0 ? st : error_system(err, code, "%s", journal->spool.text);
}

enum status journal_open(struct journal *journal, const struct recorder_config *config,
                         struct spool_contents *contents, struct error *err)
{
    const char *home = destination_home(config->destination);
    struct path runs = path_join(home, RECORDER_RUNS_FOLDER);
    struct path spools = path_join(home, RECORDER_SPOOL_FOLDER);
    *contents = (struct spool_contents){.chain.reported = config->mode == RECORDER_REPORT};
    *journal = (struct journal){
        .io = config->io,
        .destination = config->destination,
        .folder = path_join(runs.text, config->run),
        .spool = path_join(spools.text, config->run),
        .folder_fd = -1,
        .spool_fd = -1,
    };
    enum status st = folder_make(config->io, runs.text, 0700, err);
    if (st == ST_OK)
        st = folder_make(config->io, spools.text, 0700, err);
    if (st == ST_OK)
        st = config->mode == RECORDER_REPORT ? lock_for_report(journal, err)
                                             : lock_folder(journal, false, err);
    if (st != ST_OK)
        return st;
    bool is_open = path_exists(journal->spool.text);
    if (is_open && config->mode != RECORDER_BEGIN)
        return resume_spool(journal, config->mode, contents, err);
    if (config->mode == RECORDER_ADOPT) {
        rmdir(journal->folder.text); /* Succeeds only if locking it made it. */
        return error_set(err, ST_NOT_FOUND, "it is not open");
    }
    if (is_open || path_exists(provenance_path(journal).text))
        return error_set(err, ST_CONFLICT, "it exists already, in %s", journal->folder.text);
    return start_spool(journal, &contents->chain, err);
}

enum status journal_append(struct journal *journal, struct buffer *frames, struct error *err)
{
    const struct io *io = journal->io;
    int code = frames->failed ? ENOMEM : journal->sync_failure;
    if (code == 0)
        code = io->write_all(io->context, journal->spool_fd, buffer_view(frames), journal->end);
    if (code != 0)
        return error_system(err, code, "write %s", journal->spool.text);
    journal->end += frames->len;
    journal->unsynced = true;
    return ST_OK;
}

enum status journal_sync(struct journal *journal, struct error *err)
{
    const struct io *io = journal->io;
    if (journal->sync_failure == 0 && journal->unsynced)
        journal->sync_failure = io->sync(io->context, journal->spool_fd);
    if (journal->sync_failure == 0 && journal->name_unsynced)
        journal->sync_failure = io->sync_folder(io->context, path_parent(journal->spool.text).text);
    if (journal->sync_failure != 0)
        return error_system(err, journal->sync_failure, "sync %s", journal->spool.text);
    journal->unsynced = journal->name_unsynced = false;
    return ST_OK;
}

bool journal_take_back(struct journal *journal, uint64_t end)
{
    const struct io *io = journal->io;
    if (journal->sync_failure == 0)
        journal->sync_failure = ECANCELED;
    return io->truncate(io->context, journal->spool_fd, end) == 0;
}

enum status journal_add_rows(struct journal *journal, struct bytes rows, struct error *err)
{
    int fd = openat(journal->folder_fd, RECORDER_PROVENANCE_FILE,
                    O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    int code = fd < 0 ? errno : io_write_stream(fd, rows);
    close_fd(&fd);
    return code == 0 ? ST_OK : error_system(err, code, "%s", provenance_path(journal).text);
}

/* The new file is written in the run's folder, so that every name in the spool's is a run. */
enum status journal_compact(struct journal *journal, const struct chain *chain, struct error *err)
{
    const struct io *io = journal->io;
    struct path next = path_join(journal->folder.text, "spool" FILE_DRAFT_SUFFIX);
    struct buffer header = {0};
    put_header(journal, chain, &header);
    int fd = -1;
    int code = header.failed ? ENOMEM : 0;
    if (code == 0)
        code = io->open(io->context, next.text, O_RDWR | O_CREAT | O_TRUNC, 0600, &fd);
    if (code == 0)
        code = io->write_all(io->context, fd, buffer_view(&header), 0);
    if (code == 0)
        code = io->sync(io->context, fd);
    if (code == 0)
        code = io->rename(io->context, next.text, journal->spool.text, true);
    close_fd(code == 0 ? &journal->spool_fd : &fd);
    if (code == 0) {
        journal->spool_fd = fd;
        journal->end = header.len;
        journal->unsynced = false;
        journal->name_unsynced = true;
    }
    buffer_free(&header);
    return code == 0 ? ST_OK : error_system(err, code, "%s", next.text);
}

/* Needs no sync: a spool that comes back is only delivered once more. */
enum status journal_remove_spool(struct journal *journal, struct error *err)
{
    close_fd(&journal->spool_fd);
    int code = journal->io->remove(journal->io->context, journal->spool.text);
    return code == 0 ? ST_OK : error_system(err, code, "remove %s", journal->spool.text);
}

void journal_erase(struct journal *journal)
{
    struct error ignored;
    unlink(provenance_path(journal).text);
    if (journal_remove_spool(journal, &ignored) == ST_OK)
        rmdir(journal->folder.text);
}

void journal_close(struct journal *journal)
{
    close_fd(&journal->spool_fd);
    close_fd(&journal->folder_fd);
}
