/* Installers write absolute paths: into shebangs, activate scripts, the files of an editable
 * install, pnpm's shims and links. In the sandbox the folder has another path. */
#include "patch/copy.h"

#include "client/files.h"
#include "workspace/workspace.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SCRIPT_BYTES (1U << 20)

static bool is_name_byte(uint8_t c)
{
    return isalnum(c) || c >= 0x80 || c == '.' || c == '_' || c == '-';
}

/* Replaces the path where it is neither the end nor the start of a longer name. */
static bool replace_path(struct bytes text, const char *source, struct buffer *out)
{
    bool replaced = false;
    uint8_t previous = ' ';
    struct bytes next;
    while (text.len > 0) {
        struct bytes rest = text;
        if (!is_name_byte(previous) && bytes_skip_prefix(&rest, source) &&
            (rest.len == 0 || !is_name_byte(rest.ptr[0]))) {
            buffer_append_str(out, SANDBOX_WORKSPACE);
            text = rest;
            replaced = true;
        } else if (bytes_take(&text, 1, &next)) {
            buffer_append(out, next);
            previous = next.ptr[0];
        }
    }
    return replaced;
}

static bool is_virtualenv_script(const struct tree *tree, const char *path)
{
    if (strstr(path, "bin/") == NULL)
        return false;
    struct path folder = path_parent(path);
    const char *name = tree_base_name(folder.text);
    struct path marker = path_format("%.*spyvenv.cfg", (int)(name - folder.text), folder.text);
    return strcmp(name, "bin") == 0 && tree_find(tree, marker.text) != NULL;
}

static bool may_hold_path(const struct tree *tree, const struct tree_entry *entry)
{
    static const char *const patterns[] = {
        "*/site-packages/*.pth",
        "*/site-packages/*.egg-link",
        "*/site-packages/__editable__*.py",
        "*/site-packages/*/direct_url.json",
        "*node_modules/.bin/*",
        "*node_modules/.modules.yaml",
    };
    if (entry->mode == TREE_LINK || strcmp(tree_base_name(entry->path), "pyvenv.cfg") == 0)
        return true;
    if (entry->mode != TREE_FILE && entry->mode != TREE_EXECUTABLE)
        return false;
    bool installed =
        strstr(entry->path, "/site-packages/") || strstr(entry->path, "node_modules/.");
    for (size_t i = 0; installed && i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], entry->path, 0) == 0)
            return true;
    return is_virtualenv_script(tree, entry->path);
}

static bool lies_in(const char *path, const char *folder)
{
    struct bytes rest = bytes_str(path);
    return bytes_skip_prefix(&rest, path_trimmed(folder).text) &&
           (rest.len == 0 || bytes_skip_prefix(&rest, "/"));
}

/* A virtualenv of pyenv or uv links to an interpreter that the sandbox does not show unasked. */
static void check_interpreter(struct copy *copy, const char *path, struct bytes settings)
{
    struct bytes line;
    struct path home = {""};
    while (bytes_take_line(&settings, &line))
        if (bytes_skip_prefix(&line, "home = ") &&
            !bytes_to_string(bytes_trim(line), home.text, sizeof home.text))
            return;
    bool shown = home.text[0] != '/' || lies_in(home.text, "/usr") || lies_in(home.text, "/bin") ||
                 lies_in(home.text, workspace_source(copy->start->workspace));
    for (size_t i = 0; i < copy->config->sandbox->mount_count; i++)
        shown = shown || lies_in(home.text, copy->config->sandbox->mounts[i]);
    if (!shown)
        copy_note(copy, "the virtualenv %s needs its Python: add --mount %s",
                  path_parent(path).text, path_parent(home.text).text);
}

static enum status relocate_file(struct copy *copy, struct tree_entry *entry, struct error *err)
{
    const char *source = workspace_source(copy->start->workspace);
    struct buffer before = {0};
    struct buffer after = {0};
    enum status st = tree_read(copy->root, entry, &before, err);
    bool is_text = strlen(buffer_str(&before)) == before.len;
    if (st == ST_OK && strcmp(tree_base_name(entry->path), "pyvenv.cfg") == 0)
        check_interpreter(copy, entry->path, buffer_view(&before));
    if (st == ST_OK && is_text && strstr(buffer_str(&before), source) != NULL &&
        replace_path(buffer_view(&before), source, &after)) {
        st = tree_rewrite(copy->root, entry, &after, err);
        entry->ignored = true; /* A diff against this content would not fit the original. */
    }
    buffer_free(&after);
    buffer_free(&before);
    return st;
}

enum status copy_relocate(struct copy *copy, struct error *err)
{
    if (strcmp(workspace_source(copy->start->workspace), SANDBOX_WORKSPACE) == 0)
        return ST_OK;
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < copy->tree->count; i++) {
        struct tree_entry *entry = &copy->tree->entries[i];
        if (!entry->tracked && !entry->removed && entry->size <= MAX_SCRIPT_BYTES &&
            may_hold_path(copy->tree, entry))
            st = relocate_file(copy, entry, err);
    }
    return st;
}
