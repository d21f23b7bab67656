/* The copying behind workspace_create(). */
#ifndef NIGHTLOG_WORKSPACE_COPY_H
#define NIGHTLOG_WORKSPACE_COPY_H

#include "workspace/workspace.h"

/* Copies the folder `source`, a path without links, to the new `destination` in config->folder.
 * What it wrote stays on failure. */
MUST_CHECK enum status copy_tree(const struct workspace_config *config, const char *source,
                                 const char *destination, struct workspace_totals *totals,
                                 struct error *err);

#endif
