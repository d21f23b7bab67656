#include "run/project.h"

#include "base/path.h"
#include "base/program.h"
#include "core/hash.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROJECTS_FOLDER "projects"
#define MAX_LINKS 40 /* As many as the kernel follows. */
#define WORKTREES "/.git/worktrees"

struct path project_path(const char *home, const char *real_folder)
{
    char label[41];
    snprintf(label, sizeof label, "%s", strrchr(real_folder, '/') + 1);
    for (char *c = label; *c != '\0'; c++)
        if (!isalnum((unsigned char)*c) && (c == label || strchr("-.", *c) == NULL))
            *c = '_';
    const struct hash hash = hash_bytes(bytes_str(real_folder));
    return path_format("%s/" PROJECTS_FOLDER "/%s-%.16s.conf", home, label, hash_hex(&hash).text);
}

/* Reads one of git's files that hold a path, which may be relative to their folder. */
static bool read_git_pointer(const char *folder, const char *name, const char *prefix,
                             struct path *out)
{
    const struct path path = path_join(folder, name);
    struct buffer text = {0};
    struct error ignored;
    struct stat info;
    char named[PATH_MAX];
    bool read = lstat(path.text, &info) == 0 && S_ISREG(info.st_mode) &&
                file_read(path.text, PATH_MAX, &text, &ignored) == ST_OK;
    struct bytes rest = buffer_view(&text);
    read = read && bytes_skip_prefix(&rest, prefix) &&
           bytes_to_string(bytes_trim(rest), named, sizeof named);
    if (read)
        *out = named[0] == '/' ? path_format("%s", named) : path_join(folder, named);
    buffer_free(&text);
    return read;
}

/* Any project can hold a .git file that says "gitdir: MAIN/.git/worktrees/NAME". It counts only if
 * MAIN names this folder back. MAIN is taken from where that answer really lies, and not from its
 * `commondir` file, which a forger would supply as well. */
static bool find_main_worktree(const char *worktree, struct path *main)
{
    struct path named;
    char git_folder[PATH_MAX], named_back[PATH_MAX];
    if (!read_git_pointer(worktree, ".git", "gitdir:", &named) ||
        realpath(named.text, git_folder) == NULL ||
        !read_git_pointer(git_folder, "gitdir", "", &named) ||
        realpath(path_parent(named.text).text, named_back) == NULL ||
        strcmp(named_back, worktree) != 0)
        return false;
    *main = path_parent(git_folder);
    size_t len = strlen(main->text);
    if (len <= strlen(WORKTREES) || strcmp(main->text + len - strlen(WORKTREES), WORKTREES) != 0)
        return false;
    main->text[len - strlen(WORKTREES)] = '\0';
    return true;
}

static bool try_folder(const char *home, const char *folder, const char *top, struct project *out)
{
    out->path = project_path(home, folder);
    out->folder = path_format("%s", folder);
    out->top = path_format("%s", top);
    return out->found = path_exists(out->path.text);
}

/* The nearest linked worktree that is or holds the folder. It may hold submodules. */
static bool find_worktree(const char *folder, struct path *worktree, struct path *main)
{
    for (*worktree = path_format("%s", folder); strcmp(worktree->text, "/") != 0;
         *worktree = path_parent(worktree->text))
        if (find_main_worktree(worktree->text, main))
            return true;
    return false;
}

void project_locate(const char *home, const char *start, struct project *out)
{
    char real[PATH_MAX];
    struct path worktree, main;
    if (home == NULL || !path_exists(path_join(home, PROJECTS_FOLDER).text) ||
        realpath(start, real) == NULL)
        return;
    bool linked = find_worktree(real, &worktree, &main);
    for (struct path at = path_format("%s", real); strcmp(at.text, "/") != 0;
         at = path_parent(at.text)) {
        const char *rest = linked ? path_below(at.text, worktree.text) : NULL;
        if (try_folder(home, at.text, at.text, out) ||
            (rest != NULL &&
             try_folder(home, path_format("%s%s", main.text, rest).text, at.text, out)))
            return;
    }
}

enum status project_parse(struct project *project, struct error *err)
{
    project_file_free(&project->file);
    enum status st = project_file_parse(buffer_view(&project->text), &project->file, err);
    if (st == ST_OK && strcmp(project->file.folder, project->folder.text) != 0)
        st = error_set(err, ST_USAGE, "its folder must stay %s; for another, run init there",
                       project->folder.text);
    if (st == ST_OK)
        return ST_OK;
    error_prefix(err, "%s", project->path.text);
    return error_recast(err, ST_USAGE);
}

enum status project_find(const char *home, const char *start, struct project *out,
                         struct error *err)
{
    project_locate(home, start, out);
    if (!out->found)
        return ST_OK;
    if (file_read_text(out->path.text, PROJECT_FILE_MAX_BYTES, &out->text, err) != ST_OK)
        return error_recast(err, ST_USAGE);
    return project_parse(out, err);
}

void project_free(struct project *project)
{
    project_file_free(&project->file);
    buffer_free(&project->text);
}

static bool is_lower(const struct project_entry *entry, const char *ceiling)
{
    bool (*parse)(struct bytes, uint64_t *) =
        entry->setting->kind == PROJECT_SIZE ? parse_size : parse_thousandths;
    uint64_t saved, given;
    if (strcmp(entry->setting->name, "profile") == 0)
        return strcmp(entry->value, "strict") == 0;
    if (strcmp(entry->setting->name, "watch-reads") == 0)
        return strcmp(entry->value, "stops") == 0;
    return !entry->setting->repeats && parse(bytes_str(entry->value), &saved) &&
           parse(bytes_str(ceiling), &given) && saved < given;
}

static bool is_outranked_by_other_sandbox(enum project_rank rank, const struct options *options)
{
    enum option_source source = options_source(options, "sandbox");
    bool outranks = (rank != PROJECT_ABOVE_FLAGS && source == OPTION_FROM_CALLER) ||
                    (rank == PROJECT_UNDER_CEILING && source == OPTION_FROM_HOME);
    return outranks && strcmp(options_get(options, "sandbox"), "docker") != 0;
}

static bool takes_effect(const struct project_entry *entry, enum project_rank rank,
                         const struct options *options)
{
    const char *name = entry->setting->name;
    enum option_source source = options_source(options, name);
    if (rank == PROJECT_BELOW_CALLER && strings_contain(options_list(options, "unset", NULL), name))
        return false;
    if (strcmp(name, "image") == 0 && is_outranked_by_other_sandbox(rank, options))
        return false;
    if (source == OPTION_UNSET || source == OPTION_FROM_PROJECT)
        return true;
    if (rank == PROJECT_UNDER_CEILING && entry->setting->is_ceiling)
        return options_get(options, name) != NULL && is_lower(entry, options_get(options, name));
    return source == OPTION_FROM_HOME ||
           (rank == PROJECT_ABOVE_FLAGS && entry->setting->repeats && options_given(options, name));
}

/* The outermost repository that is or holds the folder. One in HOME itself keeps the user's
 * dotfiles, and does not count. */
static bool find_repository(const char *real_folder, struct path *out)
{
    char home[PATH_MAX];
    const char *named = getenv("HOME");
    const char *limit = named != NULL && realpath(named, home) != NULL ? home : "/";
    bool found = false;
    for (struct path at = path_format("%s", real_folder); path_below(limit, at.text) == NULL;
         at = path_parent(at.text)) {
        if (path_exists(path_join(at.text, ".git").text)) {
            *out = at;
            found = true;
        }
    }
    return found;
}

/* Whether a patch or a pull request can write there: in the project, in the rest of its repository,
 * or in another worktree of that. */
static bool is_in_project(const struct project *project, const char *real)
{
    struct path whole = project->folder, worktree, main;
    find_repository(project->folder.text, &whole);
    return path_below(real, whole.text) != NULL ||
           (find_worktree(real, &worktree, &main) && path_overlaps(main.text, whole.text));
}

/* Finds a link of the project's that the path leads through, also by way of other links. */
static bool find_link(const struct project *project, const char *path, struct path *link)
{
    struct path pending = path_format("%s", path);
    const char *rest = pending.text;
    *link = (struct path){"/"};
    for (int links = 0; links <= MAX_LINKS && *(rest += strspn(rest, "/")) != '\0';) {
        const struct path folder = *link;
        struct path target = {""};
        size_t len = strcspn(rest, "/");
        path_extend(link->text, path_format("%.*s", (int)len, rest).text);
        rest += len;
        if (readlink(link->text, target.text, sizeof target.text - 1) <= 0)
            continue;
        if (is_in_project(project, folder.text))
            return true;
        links++;
        *link = target.text[0] == '/' ? (struct path){"/"} : folder;
        pending = path_format("%s%s", target.text, rest);
        rest = pending.text;
    }
    return false;
}

/* Even a link that stays inside can lead to what the copy leaves out, such as .git/config. */
static enum status check_no_link(const struct project *project, const char *path, struct error *err)
{
    struct path link;
    if (!find_link(project, path, &link))
        return ST_OK;
    return error_set(err, ST_USAGE,
                     "%s is a link in the project, where a patch could turn it; if you trust the "
                     "place that it leads to, name that",
                     link.text);
}

enum status project_apply(const struct project *project, enum project_rank rank,
                          struct options *options, struct error *err)
{
    options_set_project(options,
                        (struct options_project){project->folder.text, project->path.text});
    for (size_t i = 0; i < project->file.count; i++) {
        const struct project_entry *entry = &project->file.entries[i];
        const struct path origin = path_format("%s: line %zu", project->path.text, entry->line);
        if (!takes_effect(entry, rank, options))
            continue;
        if (entry->setting->kind == PROJECT_PATH &&
            check_no_link(project, entry->value, err) != ST_OK)
            return error_wrap(err, "%s", origin.text);
        if (options_add(options, entry->setting->name, entry->value, origin.text, err) != ST_OK)
            return error_status(err);
    }
    return options_source(options, "profile") == OPTION_UNSET
               ? options_add(options, "profile", "dev", "", err)
               : ST_OK;
}

enum status project_check_unset(const struct options *options, struct error *err)
{
    for (const char *const *name = options_list(options, "unset", NULL); *name != NULL; name++)
        if (project_setting_find(bytes_str(*name)) == NULL)
            return error_set(err, ST_USAGE, "--unset %s: that is not a setting of a project",
                             *name);
    return ST_OK;
}

enum status project_complete(struct options *options, struct error *err)
{
    const char *workspace = options_get(options, "workspace");
    struct project project = {0};
    enum status st = project_check_unset(options, err);
    if (st == ST_OK && !options_switch(options, "no-project"))
        st = project_find(options_home(options), workspace ? workspace : ".", &project, err);
    if (st == ST_OK && project.found)
        st = project_apply(&project, PROJECT_BELOW_CALLER, options, err);
    if (st == ST_OK && project.found && workspace == NULL)
        st = options_add(options, "workspace", project.top.text, "", err);
    project_free(&project);
    return st;
}

void project_announce(const struct options *options)
{
    const struct options_project *project = options_project(options);
    const char *workspace = options_get(options, "workspace");
    bool wanted = !options_switch(options, "no-project");
    char here[PATH_MAX];
    struct path repository;
    if (project != NULL && options_given(options, "workspace"))
        program_say("using the settings of %s", project->folder);
    else if (project != NULL)
        program_say("using the settings of %s; steps start in a copy of %s", project->folder,
                    strcmp(workspace, project->folder) == 0 ? "that folder" : workspace);
    else if (wanted && workspace != NULL)
        program_say("this project has no settings; `nightlog-agent init` in its folder sets up "
                    "its toolchains and limits");
    else if (wanted && getcwd(here, sizeof here) != NULL && find_repository(here, &repository))
        program_say("steps start in an empty folder; to have them work on this project, run "
                    "`nightlog-agent init` in it, or give --workspace");
}
