/* The text that was committed at HEAD when a run began, in the project and its submodules.
 *
 * Most of it is in the starting state already. A file there counts once it proves to have the
 * object ID that HEAD gives it, so what is only staged or edited never does. */
#ifndef NIGHTLOG_WORKSPACE_COMMITTED_H
#define NIGHTLOG_WORKSPACE_COMMITTED_H

#include "workspace/snapshot.h"

#define COMMITTED_MAX_FILE_BYTES (1U << 20) /* Larger files are passed over. */

struct committed;

/* Whether one committed file holds exactly these bytes. False if `committed` is NULL, and once the
 * starting state is removed. Any thread may call it. Each call reads all the text. */
bool committed_holds(const struct committed *committed, struct bytes text);

/* Whether `id`, in hex, is the object ID of a blob with this content. A SHA-1 ID may be cut short,
 * as in a diff; an odd last digit is then ignored. */
bool committed_is_blob(struct bytes id, struct bytes content);

struct committed *committed_new(const char *run_folder); /* NULL without memory. */
void committed_free(struct committed *committed);        /* Accepts NULL. */

/* HEAD has that blob at the path of the starting state's entry `index`. */
void committed_add_file(struct committed *committed, size_t index, const struct origin *blob);
/* Committed text that the working tree lacks. */
void committed_add_text(struct committed *committed, struct bytes text);
/* Fails if memory ran out in either. */
MUST_CHECK enum status committed_check(const struct committed *committed, struct error *err);

#endif
