/* Makes a run's copy of the user's folder, and removes it. */
#include "run/state.h"

#include "base/program.h"
#include "workspace/workspace.h"

enum status run_copy_workspace(struct run *run, const struct sandbox_config *sandbox,
                               struct error *err)
{
    const struct patch_config config = {
        .source = run->settings->workspace,
        .run_folder = recorder_folder(run->recorder),
        .base = run->settings->base,
        .root = options_get(run->settings->options, "workspace-root"),
        .sandbox = sandbox,
    };
    /* It is by the spool that a later start finds the copy, should this process die. */
    enum status st = recorder_sync(run->recorder, err);
    if (st == ST_OK)
        st = patch_begin(&config, &run->start, err);
    struct bytes notes = buffer_view(&run->start.notes);
    struct bytes line;
    while (st == ST_OK && bytes_take_line(&notes, &line))
        program_say("%.*s", (int)line.len, (const char *)line.ptr);
    return st;
}

/* The copy of a run whose seal could not be spooled stays, for the next start to make its patch. */
void run_release_workspace(struct run *run)
{
    struct error err;
    bool began = recorder_chain(run->recorder)->commits > 0 && !run->rejected;
    if (began && !run->ended)
        return;
    if (patch_discard(recorder_folder(run->recorder), &err) != ST_OK ||
        workspace_destroy(run->start.workspace, &err) != ST_OK)
        program_say("warning: %s", err.message);
}
