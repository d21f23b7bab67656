/* Installers write absolute paths: into shebangs, activate scripts, the files of an editable
 * install, pnpm's shims and links. The sandbox makes the source's path a link to /workspace, which
 * serves them all, unless that path is taken. Then they are rewritten here. */
#include "workspace/prepare.h"

#include "base/files.h"
#include "base/path.h"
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
static bool replace_path(struct bytes text, const char *source, const char *target,
                         struct buffer *out)
{
    bool replaced = false;
    uint8_t previous = ' ';
    struct bytes next;
    while (text.len > 0) {
        struct bytes rest = text;
        if (!is_name_byte(previous) && bytes_skip_prefix(&rest, source) &&
            (rest.len == 0 || !is_name_byte(rest.ptr[0]))) {
            buffer_append_str(out, target);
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
    if (entry->mode == TREE_LINK)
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

static bool is_path_taken(const struct copy *copy)
{
    const char *source = workspace_source(copy->start->workspace);
    bool taken = path_below(source, copy->config->mount_point) || path_below(source, "/usr");
    for (size_t i = 0; i < copy->config->mount_count; i++) {
        struct path mount;
        if (realpath(copy->config->mounts[i], mount.text) != NULL)
            taken = taken || path_overlaps(source, mount.text);
    }
    return taken && strcmp(source, copy->config->mount_point) != 0;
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
    bool shown = home.text[0] != '/' || path_below(home.text, "/usr") ||
                 path_below(home.text, "/bin") ||
                 path_below(home.text, workspace_source(copy->start->workspace));
    struct path real; /* Toolchains are named by their real paths, and bring their aliases. */
    if (realpath(home.text, real.text) == NULL)
        real = home;
    for (size_t i = 0; i < copy->config->mount_count; i++)
        shown = shown || path_below(home.text, path_trimmed(copy->config->mounts[i]).text) ||
                path_below(real.text, copy->config->mounts[i]);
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
    if (st == ST_OK && is_text && strstr(buffer_str(&before), source) != NULL &&
        replace_path(buffer_view(&before), source, copy->config->mount_point, &after)) {
        st = tree_rewrite(copy->root, entry, &after, err);
        entry->ignored = true; /* A diff against this content would not fit the original. */
    }
    buffer_free(&after);
    buffer_free(&before);
    return st;
}

enum status copy_relocate(struct copy *copy, struct error *err)
{
    bool taken = is_path_taken(copy);
    struct buffer settings = {0};
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < copy->tree->count; i++) {
        struct tree_entry *entry = &copy->tree->entries[i];
        if (entry->tracked || entry->removed || entry->size > MAX_SCRIPT_BYTES)
            continue;
        if (entry->mode == TREE_FILE && strcmp(tree_base_name(entry->path), "pyvenv.cfg") == 0) {
            buffer_clear(&settings);
            st = tree_read(copy->root, entry, &settings, err);
            check_interpreter(copy, entry->path, buffer_view(&settings));
        } else if (taken && may_hold_path(copy->tree, entry)) {
            st = relocate_file(copy, entry, err);
        }
    }
    buffer_free(&settings);
    return st;
}
