/* Questions that only git can answer about a copy. Its configuration is not ours, so git runs in a
 * sandbox. */
#include "workspace/prepare.h"

#include "base/files.h"
#include "core/text.h"

#define MAX_CHANGE_BYTES (4U << 20)

/* The copy still holds what is about to be left out, so nothing that it configures may run. */
#define PRELUDE                                                                                    \
    "export GIT_ALLOW_PROTOCOL= GIT_OPTIONAL_LOCKS=0 GIT_DIR=.git GIT_WORK_TREE=. "                \
    "PATH=/usr/local/bin:/usr/bin:/bin\n"                                                          \
    "git() { command git -c core.fsmonitor=false -c core.hooksPath=/dev/null \"$@\"; }\n"

/* The commit ID, then each repository's files; every list ends with a further NUL. */
static const char list_script[] = PRELUDE "git rev-parse -q --verify 'HEAD^{commit}'\n"
                                          "printf '\\0'\n"
                                          "for folder; do\n"
                                          "    git -C \"./$folder\" ls-files -z\n"
                                          "    printf '\\0'\n"
                                          "done\n";

static const char change_script[] =
    PRELUDE "base=$(git rev-parse -q --verify --end-of-options \"$1^{commit}\") || exit 3\n"
            "echo \"$base\"\n"
            "fork=$(git merge-base \"$base\" HEAD) || fork=$base\n"
            "git -c diff.autoRefreshIndex=false diff --no-color --no-ext-diff --no-textconv \\\n"
            "    --src-prefix=a/ --dst-prefix=b/ \"$fork\" -- >/tmp/change || exit\n"
            "head -c 4200000 /tmp/change\n";

/* The script's arguments start at $1. */
static enum status run_script(const struct copy *copy, const char *script,
                              const char *const *arguments, struct process_result *answer,
                              struct error *err)
{
    const struct patch_config *config = copy->config;
    struct strings argv = {0};
    strings_add_all(&argv, (const char *const[]){"/bin/sh", "-c", script, "sh", NULL});
    strings_add_all(&argv, arguments);
    enum status st = argv.failed ? error_no_memory(err)
                                 : config->run_sandboxed(config->context, copy->start->workspace,
                                                         strings_view(&argv), answer, err);
    strings_free(&argv);
    return st;
}

static struct bytes first_error(const struct process_result *answer)
{
    struct bytes said = buffer_view(&answer->err);
    struct bytes line;
    return bytes_take_line(&said, &line) ? line : bytes_str("it was stopped");
}

static void read_commit_id(struct bytes text, char out[PATCH_COMMIT_ID_SIZE])
{
    uint8_t id[PATCH_COMMIT_ID_SIZE / 2];
    text = bytes_trim(text);
    bool valid = hex_decode(text, id, 20) || hex_decode(text, id, sizeof id);
    if (!valid || !bytes_to_string(text, out, PATCH_COMMIT_ID_SIZE))
        out[0] = '\0';
}

static void mark_tracked(struct copy *copy, const struct strings *folders, struct bytes answer)
{
    struct bytes item;
    if (bytes_take_until(&answer, '\0', &item))
        read_commit_id(item, copy->start->head);
    for (size_t i = 0; i < folders->count; i++) {
        while (bytes_take_until(&answer, '\0', &item) && item.len > 0) {
            struct path path = path_format("%s%s", folders->items[i], item.ptr);
            struct tree_entry *entry = tree_find(copy->tree, path.text);
            if (entry == NULL) /* A submodule is listed as its folder. */
                entry = tree_find(copy->tree, path_join(path.text, ".git").text);
            if (entry != NULL)
                entry->tracked = true;
        }
    }
}

enum status copy_mark_tracked(struct copy *copy, struct error *err)
{
    struct strings folders = {0}; /* Those with a .git. Each is empty or ends in a slash. */
    for (size_t i = 0; i < copy->tree->count; i++) {
        const char *path = copy->tree->entries[i].path;
        if (copy->tree->entries[i].mode == TREE_PRUNED)
            strings_printf(&folders, "%.*s", (int)(tree_base_name(path) - path), path);
    }
    struct process_result answer = {0};
    enum status st = folders.failed ? error_no_memory(err) : ST_OK;
    if (st == ST_OK && folders.count > 0)
        st = run_script(copy, list_script, strings_view(&folders), &answer, err);
    if (st == ST_OK && answer.exit_status != 0)
        st = error_set(err, ST_IO, "git cannot list the files: %.*s",
                       BYTES_ARG(first_error(&answer)));
    if (st == ST_OK && answer.err.len > 0 && tree_find(copy->tree, ".git") != NULL)
        copy_note(copy, "git cannot read all of the copy: %.*s", BYTES_ARG(first_error(&answer)));
    if (st == ST_OK)
        mark_tracked(copy, &folders, buffer_view(&answer.out));
    process_result_free(&answer);
    strings_free(&folders);
    return st;
}

static enum status keep_change(struct patch_start *start, struct bytes answer, struct error *err)
{
    struct bytes id;
    if (bytes_take_line(&answer, &id))
        read_commit_id(id, start->base);
    buffer_append(&start->change, utf8_cut(answer, MAX_CHANGE_BYTES));
    if (answer.len > MAX_CHANGE_BYTES)
        buffer_append_str(&start->change, "\n[The rest of the change is not shown.]\n");
    return buffer_check(&start->change, err);
}

enum status copy_read_change(struct copy *copy, struct error *err)
{
    const char *base = copy->config->base;
    if (copy->start->head[0] == '\0')
        return error_set(err, ST_USAGE,
                         "--base needs the top folder of a git repository with a commit, and %s "
                         "is not one",
                         copy->config->source);
    struct process_result answer = {0};
    enum status st =
        run_script(copy, change_script, (const char *const[]){base, NULL}, &answer, err);
    if (st == ST_OK && answer.exit_status == 3)
        st =
            error_set(err, ST_USAGE, "--base: %s has no commit \"%s\"", copy->config->source, base);
    else if (st == ST_OK && answer.exit_status != 0)
        st = error_set(err, ST_IO, "--base: git diff: %.*s", BYTES_ARG(first_error(&answer)));
    if (st == ST_OK)
        st = keep_change(copy->start, buffer_view(&answer.out), err);
    process_result_free(&answer);
    return st;
}
