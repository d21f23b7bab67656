#include "store/aside.h"

#include "base/program.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static enum status read_tail(const char *path, uint64_t offset, struct buffer *out,
                             struct error *err)
{
    struct stat info;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int code = fd < 0 || fstat(fd, &info) != 0 ? errno : 0;
    if (fd >= 0 && code == 0 && (uint64_t)info.st_size > offset) {
        size_t len = (size_t)((uint64_t)info.st_size - offset);
        uint8_t *to = buffer_reserve(out, len);
        code = to == NULL ? ENOMEM : io_read_at(fd, to, len, offset, &out->len);
    }
    if (fd >= 0)
        close(fd);
    return code == 0 ? ST_OK : error_system(err, code, "read %s", path);
}

enum status aside_keep(const struct store_config *config, const char *path, uint64_t offset,
                       const char *suffix, struct error *err)
{
    struct buffer tail = {0};
    enum status st = read_tail(path, offset, &tail, err);
    if (st == ST_OK && tail.len > 0) {
        /* Named by its content, so that doing this again after a crash makes no second copy. */
        struct hash hash = hash_bytes(buffer_view(&tail));
        struct path folder = path_join(config->folder, FOLDER_ASIDE);
        struct path copy = path_format("%s%s.%" PRIu64 ".%.16s%s", folder.text, strrchr(path, '/'),
                                       offset, hash_hex(&hash).text, suffix);
        st = folder_make(config->io, folder.text, 0700, err);
        if (st == ST_OK)
            st = file_replace(config->io, copy.text, buffer_view(&tail), 0600, err);
        if (st == ST_OK)
            program_say(
                "%zu bytes at the end of %s were never acknowledged; they are set aside in %s",
                tail.len, path, copy.text);
    }
    buffer_free(&tail);
    return st;
}

/* The sync also makes durable a file that was created just before a crash or a failure. */
static enum status clean_folder(const struct io *io, const char *folder, struct error *err)
{
    struct strings drafts;
    enum status st = folder_list(folder, FILE_DRAFT_SUFFIX, &drafts, err);
    if (st != ST_OK)
        return st == ST_NOT_FOUND ? ST_OK : st;
    int code = 0;
    for (size_t i = 0; code == 0 && i < drafts.count; i++)
        code = io->remove(io->context, path_join(folder, drafts.items[i]).text);
    strings_free(&drafts);
    if (code == 0)
        code = io->sync_folder(io->context, folder);
    return code == 0 ? ST_OK : error_system(err, code, "tidy %s", folder);
}

enum status aside_remove_drafts(const struct store_config *config, struct error *err)
{
    static const char *const folders[] = {".", FOLDER_SEGMENTS, FOLDER_BLOBS, FOLDER_ASIDE};
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < COUNT_OF(folders); i++)
        st = clean_folder(config->io, path_join(config->folder, folders[i]).text, err);
    return st;
}
