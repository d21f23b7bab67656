/* Applies a diff to a folder, whole or not at all.
 *
 * Git works on copies of the files that the diff names, so it never sees the folder's own
 * configuration, and a diff that does not fit changes nothing. The results are then renamed into
 * place, and renamed back if one of them cannot be.
 */
#ifndef NIGHTLOG_APPLY_INSTALL_H
#define NIGHTLOG_APPLY_INSTALL_H

#include "base/strings.h"

/* Fills *paths, which starts as {0}, with the files that the diff names; free it in either case.
 * ST_CONFLICT: the diff does not fit the folder. ST_USAGE: that is no folder. */
MUST_CHECK enum status patch_install(const char *folder, struct bytes diff, struct strings *paths,
                                     struct error *err);

#endif
