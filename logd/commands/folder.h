/* The lock and the keys of a data folder. */
#ifndef NIGHTLOG_COMMANDS_FOLDER_H
#define NIGHTLOG_COMMANDS_FOLDER_H

#include "base/signer.h"
#include "log/log.h"

#define FOLDER_KEY "log.key"
#define FOLDER_NEXT_KEY "log.next.key" /* While the key is being rotated. */

/* Takes the folder's lock, and writes our process ID into it. ST_CONFLICT if it is in use. */
MUST_CHECK enum status folder_lock(const char *folder, int *fd, struct error *err);
MUST_CHECK enum status folder_refuse_busy(const char *folder, struct error *err);

struct folder_keys {
    struct signer *current;
    struct signer *next; /* Or NULL. */
};

/* Free *out in either case. */
MUST_CHECK enum status folder_keys_load(const char *folder, struct folder_keys *out,
                                        struct error *err);
void folder_keys_free(struct folder_keys *keys);
/* The usual settings for a log in that folder. Borrows both. */
struct log_config folder_log_config(const char *folder, const struct folder_keys *keys);

/* The key in that file, of any kind that keyfile_import() takes, or for NULL a new one. */
MUST_CHECK enum status key_obtain(const char *path, const char *name, struct signer **out,
                                  struct error *err);
/* Loads a root key. A Nightlog key file keeps its name. Other formats have none, so the key is
 * named "root". */
MUST_CHECK enum status key_load_root(const char *path, struct signer **out, struct error *err);
bool key_same(const struct public_key *a, const struct public_key *b);

#endif
