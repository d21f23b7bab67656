#include "commands/folder.h"

#include "base/keyfile.h"
#include "base/signer.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum status folder_refuse_busy(const char *folder, struct error *err)
{
    return error_set(err, ST_CONFLICT, "%s is in use: another nightlog-logd holds its lock",
                     folder);
}

enum status folder_lock(const char *folder, int *fd, struct error *err)
{
    enum status st = file_lock(path_join(folder, FOLDER_LOCK).text, false, fd, err);
    if (st == ST_CONFLICT)
        return folder_refuse_busy(folder, err);
    /* The process ID is only for people to read. Errors are ignored, so that a log on a full disk
     * can still be served. */
    if (st == ST_OK && ftruncate(*fd, 0) == 0)
        dprintf(*fd, "%ld\n", (long)getpid());
    return st;
}

enum status folder_keys_load(const char *folder, struct folder_keys *out, struct error *err)
{
    struct path next = path_join(folder, FOLDER_NEXT_KEY);
    *out = (struct folder_keys){0};
    enum status st = keyfile_load(path_join(folder, FOLDER_KEY).text, &out->current, err);
    if (st == ST_NOT_FOUND && !path_exists(path_join(folder, FOLDER_SEGMENTS).text))
        return error_set(err, st, "there is no log in %s; \"nightlog-logd init\" makes one",
                         folder);
    if (st != ST_OK || !path_exists(next.text))
        return st;
    st = keyfile_load(next.text, &out->next, err);
    if (st == ST_OK &&
        strcmp(signer_public(out->next)->name, signer_public(out->current)->name) != 0)
        return error_set(err, ST_MALFORMED, "%s: its name is not the log's origin", next.text);
    return st;
}

void folder_keys_free(struct folder_keys *keys)
{
    signer_free(keys->current);
    signer_free(keys->next);
    *keys = (struct folder_keys){0};
}

struct log_config folder_log_config(const char *folder, const struct folder_keys *keys)
{
    return (struct log_config){.store = {&io_system, folder, STORE_SEGMENT_BYTES},
                               .signers = {keys->current, keys->next},
                               .signer_count = keys->next != NULL ? 2 : 1};
}

enum status key_obtain(const char *path, const char *name, struct signer **out, struct error *err)
{
    return path != NULL ? keyfile_import(path, name, out, err)
                        : signer_create(bytes_str(name), NULL, out, err);
}

enum status key_load_root(const char *path, struct signer **out, struct error *err)
{
    return keyfile_load(path, out, err) == ST_OK ? ST_OK : keyfile_import(path, "root", out, err);
}

bool key_same(const struct public_key *a, const struct public_key *b)
{
    return memcmp(a->bytes, b->bytes, KEY_BYTES) == 0;
}
