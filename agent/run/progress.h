/* Tells the user how far a long copy is. A short one says nothing. */
#ifndef NIGHTLOG_RUN_PROGRESS_H
#define NIGHTLOG_RUN_PROGRESS_H

#include "workspace/workspace.h"

#include <stdio.h>

/* On a terminal it is one line, which is redrawn and in the end wiped. Elsewhere a new line comes
 * every few seconds. Not thread-safe. */
struct progress_line {
    FILE *stream;
    bool redraws;
    bool is_drawn;
    uint64_t due_ms;
};

struct progress_line progress_begin(FILE *stream, uint64_t now_ms);
void progress_show(struct progress_line *line, struct workspace_progress progress, uint64_t now_ms);
void progress_end(struct progress_line *line);

#endif
