#include "apply/output.h"

#include "apply/journal.h"
#include "apply/preview.h"
#include "base/earlier.h"
#include "base/json_text.h"
#include "base/program.h"
#include "core/text.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define MAX_NAMED 20

void output_say_caveats(const struct verified_run *run)
{
    bool was_cut = strcmp(run->status, "interrupted") == 0 || strcmp(run->status, "cancelled") == 0;
    if (was_cut && run->patch.diff.len > 0)
        program_say(
            "run %s was %s, so the files that it wrote last may be empty or cut short in its patch",
            run->name, run->status);
    json_t *files = json_text_parse(buffer_view(&run->patch.files), NULL);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *path = NULL;
        const char *reason = NULL;
        if (json_unpack(json_array_get(files, i), "{s:s, s:s}", "path", &path, "reason", &reason) ==
                0 &&
            ++count <= MAX_NAMED)
            program_say("the run also changed %s, which is not in the patch: %s", path, reason);
    }
    if (count > MAX_NAMED)
        program_say("and %zu more files", count - MAX_NAMED);
    json_decref(files);
}

enum status output_print_patch(struct bytes text, struct error *err)
{
    struct buffer safe = {0};
    bool terminal = isatty(STDOUT_FILENO);
    for (struct bytes rest = text, line, piece; terminal && bytes_take_line(&rest, &line);) {
        while (bytes_take_until(&line, '\t', &piece)) {
            text_escape(&safe, piece);
            buffer_append_str(&safe, "\t");
        }
        text_escape(&safe, line);
        buffer_append_str(&safe, "\n");
    }
    enum status st = buffer_check(&safe, err);
    int code = io_write_stream(STDOUT_FILENO, terminal ? buffer_view(&safe) : text);
    buffer_free(&safe);
    return code == 0 ? st : error_system(err, code, "write to standard output");
}

static void append_paths(struct buffer *out, const char *indent, const struct strings *paths)
{
    for (size_t i = 0; i < paths->count && i < MAX_NAMED; i++) {
        buffer_append_str(out, indent);
        text_escape(out, bytes_str(paths->items[i]));
        buffer_append_str(out, "\n");
    }
    if (paths->count > MAX_NAMED)
        buffer_printf(out, "  and %zu more\n", paths->count - MAX_NAMED);
}

void output_append_outcome(const struct installation *done, const char *workspace, bool dry_run,
                           struct buffer *out)
{
    size_t count = done->paths.count;
    if (done->uncommitted.count > 0) {
        buffer_printf(out, "\n%s first, because git cannot restore them (%zu)\n",
                      dry_run ? "To be saved" : "Saved", done->uncommitted.count);
        append_paths(out, "  | ", &done->uncommitted);
    }
    if (done->uncommitted.count > 0 && !dry_run) {
        struct buffer folder = {0};
        text_quote_word(&folder, bytes_str(workspace));
        buffer_printf(out, "  Within %d days: nightlog-agent apply %s --workspace ",
                      JOURNAL_KEEP_DAYS, done->run);
        text_escape(out, buffer_view(&folder));
        buffer_append_str(out, " --undo\n");
        buffer_free(&folder);
    }
    if (count == 0)
        buffer_append_str(out, "nothing to apply: the run has no patch\n");
    else
        buffer_printf(out, "\n%s its patch to %zu file%s%s\n", dry_run ? "would apply" : "applied",
                      count, count == 1 ? "" : "s", dry_run ? "; nothing was changed" : ":");
    if (!dry_run)
        append_paths(out, "  ", &done->paths);
}

void output_append_run(const struct verified_run *run, struct buffer *report)
{
    uint64_t findings = run->patch.totals.findings;
    buffer_printf(report, "verified %s: ", run->name);
    text_escape(report, bytes_str(run->status));
    buffer_printf(report, ", %" PRIu64 " finding%s\n", findings, findings == 1 ? "" : "s");
    const struct earlier earlier = earlier_read(buffer_view(&run->patch.task_body));
    if (earlier.runs > 0)
        buffer_printf(report, "it continues %s\n", earlier_text(&earlier).text);
    preview_append(buffer_view(&run->patch.diff), report);
}
