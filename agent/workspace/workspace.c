#include "workspace/workspace.h"

#include "base/files.h"
#include "base/path.h"
#include "workspace/copy.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_COPIES 3 /* While git rearranges the history. */

struct workspace {
    char source[PATH_MAX];
    char folder[PATH_MAX];
    char path[PATH_MAX];
    struct workspace_totals totals;
};

static enum status find_source(const struct workspace_config *config, char source[PATH_MAX],
                               struct error *err)
{
    struct stat info;
    if (!realpath(config->source, source) || stat(source, &info) != 0)
        return error_set(err, ST_USAGE, "workspace %s: %s", config->source, strerror(errno));
    if (!S_ISDIR(info.st_mode))
        return error_set(err, ST_USAGE, "workspace %s is not a folder", config->source);
    if (strcmp(source, "/") == 0)
        return error_set(err, ST_USAGE, "the workspace cannot be /: name a project's folder");
    for (size_t i = 0; i < config->excluded_count; i++) {
        char excluded[PATH_MAX];
        if (realpath(config->excluded[i], excluded) && path_below(source, excluded))
            return error_set(err, ST_USAGE, "workspace %s lies in %s, which no step may see",
                             config->source, config->excluded[i]);
    }
    return ST_OK;
}

static enum status fill(struct workspace *workspace, const struct workspace_config *config,
                        struct error *err)
{
    if (!realpath(config->folder, workspace->folder))
        return error_system(err, errno, "%s", config->folder);
    memcpy(workspace->path, workspace->folder, sizeof workspace->path);
    if (!path_extend(workspace->path, "files"))
        return error_system(err, ENAMETOOLONG, "%s", config->folder);
    for (int copies = 1;; copies++) {
        workspace->totals = (struct workspace_totals){0};
        if (config->listing != NULL)
            tree_free(config->listing);
        if (copy_tree(config, workspace->source, workspace->path, &workspace->totals, err) != ST_OK)
            return error_wrap(err, "copy workspace %s", config->source);
        if (workspace->totals.gone_from_history == 0 || copies == MAX_COPIES)
            return ST_OK;
        if (workspace_remove_folder(workspace->path, err) != ST_OK)
            return error_status(err);
    }
}

enum status workspace_create(const struct workspace_config *config, struct workspace **out,
                             struct error *err)
{
    *out = NULL;
    struct workspace *workspace = calloc(1, sizeof *workspace);
    if (!workspace)
        return error_no_memory(err);
    enum status st = find_source(config, workspace->source, err);
    if (st == ST_OK && mkdir(config->folder, 0700) != 0) {
        st = errno == EEXIST ? error_set(err, ST_CONFLICT, "%s already exists", config->folder)
                             : error_system(err, errno, "create %s", config->folder);
    } else if (st == ST_OK && (st = fill(workspace, config, err)) != ST_OK) {
        struct error removal;
        if (workspace_remove_folder(config->folder, &removal) != ST_OK)
            error_prefix(err, "%s is left behind", config->folder);
    }
    if (st == ST_OK)
        *out = workspace;
    else
        free(workspace);
    return st;
}

const char *workspace_path(const struct workspace *workspace)
{
    return workspace->path;
}

const char *workspace_source(const struct workspace *workspace)
{
    return workspace->source;
}

struct workspace_totals workspace_totals(const struct workspace *workspace)
{
    return workspace->totals;
}

enum status workspace_remove_folder(const char *folder, struct error *err)
{
    return folder_remove(folder) ? ST_OK : error_system(err, errno, "remove %s", folder);
}

enum status workspace_destroy(struct workspace *workspace, struct error *err)
{
    enum status st = workspace ? workspace_remove_folder(workspace->folder, err) : ST_OK;
    free(workspace);
    return st;
}
