#include "run/progress.h"

#include "base/program.h"

#include <inttypes.h>

/* A smaller copy says nothing even on a busy machine. */
#define MANY_FILES 1000
#define MANY_BYTES ((uint64_t)64 << 20)
#define FIRST_MS 1000
#define REDRAW_MS 200
#define NEW_LINE_MS 5000
#define WIPE "\r\033[K"

struct progress_line progress_begin(FILE *stream, uint64_t now_ms)
{
    return (struct progress_line){.stream = stream,
                                  .redraws = program_may_colour(fileno(stream)),
                                  .due_ms = now_ms + FIRST_MS};
}

void progress_show(struct progress_line *line, struct workspace_progress progress, uint64_t now_ms)
{
    if (now_ms < line->due_ms || (progress.found < MANY_FILES && progress.bytes < MANY_BYTES))
        return;
    fprintf(line->stream,
            "%snightlog-agent: copying the workspace: %" PRIu64 " of %" PRIu64 " files, %" PRIu64
            " MiB%s",
            line->redraws ? WIPE : "", progress.files, progress.found, progress.bytes >> 20,
            line->redraws ? "" : "\n");
    fflush(line->stream);
    line->is_drawn = line->redraws;
    line->due_ms = now_ms + (line->redraws ? REDRAW_MS : NEW_LINE_MS);
}

void progress_end(struct progress_line *line)
{
    if (line->is_drawn)
        fputs(WIPE, line->stream);
    fflush(line->stream);
    line->is_drawn = false;
}
