#include "workspace/git_config.h"

#include "base/path.h"
#include "workspace/git.h"
#include "workspace/worktree.h"

#include <fnmatch.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_INCLUDE_DEPTH 10 /* As in git. */
#define MAX_FILES 200
#define MAX_LINKS 40

struct reader {
    struct git_config *config;
    struct git_setting **end;
    struct strings *problems;
    size_t files;
    bool failed; /* Out of memory. */
    /* What the conditions of includeIf ask about. Empty if the project is in no repository. */
    struct path git_folder;
    struct path given_git_folder; /* By way of the links in the project's name. */
    struct path common_folder;
    struct path branch;
};

struct listed { /* Points into the output of `git config --list`. */
    const char *scope;
    const char *file; /* NULL if it comes from the environment. */
    struct bytes key;
    const char *value;
};

struct path git_config_expand(const char *path)
{
    if (path[0] != '~')
        return path_format("%s", path);
    size_t name_len = strcspn(path + 1, "/");
    const char *home = name_len == 0 ? getenv("HOME") : NULL;
    struct passwd entry, *found = NULL;
    char room[4096];
    if (name_len > 0 &&
        getpwnam_r(path_format("%.*s", (int)name_len, path + 1).text, &entry, room, sizeof room,
                   &found) == 0 &&
        found != NULL)
        home = found->pw_dir;
    return home != NULL ? path_format("%s%s", home, path + 1 + name_len) : path_format("%s", path);
}

/* As realpath(), and sets *via_project if it follows a link that lies in the project. */
static bool resolve(const struct git_config *config, const char *path, struct path *real,
                    bool *via_project)
{
    struct path rest = path_format("%s", path);
    *real = path_format("/");
    for (size_t links = 0; rest.text[0] != '\0';) {
        size_t len = strcspn(rest.text, "/");
        struct path next = *real, target = {0};
        if (len > 0 && !path_extend(next.text, path_format("%.*s", (int)len, rest.text).text))
            return false;
        rest = path_format("%s", rest.text + len + (rest.text[len] == '/'));
        if (readlink(next.text, target.text, PATH_MAX) <= 0) {
            *real = next;
            continue;
        }
        if (++links > MAX_LINKS)
            return false;
        *via_project |= path_below(next.text, config->project.text) != NULL;
        rest = path_format("%s/%s", target.text, rest.text);
        if (target.text[0] == '/')
            *real = path_format("/");
    }
    return true;
}

bool git_config_may_read(const struct git_config *config, const char *path, bool chosen_by_project,
                         struct path *real, struct strings *problems)
{
    struct stat info;
    if (!resolve(config, path, real, &chosen_by_project) || stat(real->text, &info) != 0 ||
        !S_ISREG(info.st_mode))
        return false;
    if (!chosen_by_project || path_below(real->text, config->project.text))
        return true;
    strings_printf(problems, "%s was not read: a file in the project leads to it", path);
    return false;
}

bool git_config_match(const char *pattern, const char *text, bool ignore_case)
{
    for (;;) {
        if (strcmp(pattern, "**") == 0)
            return true;
        if (strncmp(pattern, "**/", 3) == 0)
            break;
        int pattern_len = (int)strcspn(pattern, "/"), text_len = (int)strcspn(text, "/");
        if (pattern[pattern_len] != text[text_len] ||
            fnmatch(path_format("%.*s", pattern_len, pattern).text,
                    path_format("%.*s", text_len, text).text, ignore_case ? FNM_CASEFOLD : 0) != 0)
            return false;
        if (text[text_len] == '\0')
            return true;
        pattern += pattern_len + 1;
        text += text_len + 1;
    }
    while (!git_config_match(pattern + 3, text, ignore_case)) {
        text = strchr(text, '/');
        if (text++ == NULL)
            return false;
    }
    return true;
}

/* Lists one file, or with NULL those that git finds by itself, and the environment's settings. */
static bool list(struct reader *reader, const char *file, struct buffer *out)
{
    struct error err;
    if (++reader->files > MAX_FILES)
        return false;
    if (git_list_config(file, out, &err) == ST_OK)
        return true;
    strings_add(reader->problems, err.message);
    return false;
}

static bool take_listed(struct bytes *in, struct listed *out)
{
    struct bytes scope, origin, value;
    if (!bytes_take_until(in, '\0', &scope) || !bytes_take_until(in, '\0', &origin) ||
        !bytes_take_until(in, '\0', &value))
        return false;
    *out = (struct listed){.scope = (const char *)scope.ptr, .key = value, .value = "true"};
    if (bytes_skip_prefix(&origin, "file:"))
        out->file = (const char *)origin.ptr;
    if (bytes_take_until(&value, '\n', &out->key))
        out->value = (const char *)value.ptr;
    return true;
}

static bool has_remote(struct reader *reader, const char *pattern)
{
    struct path file = path_join(reader->common_folder.text, "config");
    struct buffer listing = {0};
    struct stat info;
    bool found = false;
    if (lstat(file.text, &info) == 0 && S_ISREG(info.st_mode) &&
        list(reader, file.text, &listing)) {
        struct bytes rest = buffer_view(&listing);
        for (struct listed item; !found && take_listed(&rest, &item);)
            found =
                fnmatch("remote.*.url", path_format("%.*s", BYTES_ARG(item.key)).text, 0) == 0 &&
                git_config_match(pattern, item.value, false);
    }
    buffer_free(&listing);
    return found;
}

static struct path with_all_below(const char *pattern)
{
    size_t len = strlen(pattern);
    return path_format("%s%s", pattern, len > 0 && pattern[len - 1] == '/' ? "**" : "");
}

static bool is_git_folder(const struct reader *reader, const char *text, const char *file,
                          bool ignore_case)
{
    struct path pattern = git_config_expand(text), real;
    if (strncmp(text, "~/", 2) == 0 && realpath(git_config_expand("~").text, real.text) != NULL)
        pattern = path_join(real.text, text + 2);
    else if (strncmp(text, "./", 2) == 0 && file != NULL && realpath(file, real.text) != NULL)
        pattern = path_join(path_parent(real.text).text, text + 2);
    else if (pattern.text[0] != '/')
        pattern = path_join("**", text);
    pattern = with_all_below(pattern.text);
    return git_config_match(pattern.text, reader->git_folder.text, ignore_case) ||
           git_config_match(pattern.text, reader->given_git_folder.text, ignore_case);
}

/* "Conditional includes" in git-config(1). */
static bool is_include(struct reader *reader, const struct listed *item)
{
    struct bytes rest = item->key, start;
    struct path text;
    if (bytes_is(rest, "include.path"))
        return true;
    if (reader->git_folder.text[0] == '\0' || !bytes_skip_prefix(&rest, "includeif.") ||
        rest.len < strlen(".path") || !bytes_take(&rest, rest.len - strlen(".path"), &start) ||
        !bytes_is(rest, ".path") || !bytes_to_string(start, text.text, sizeof text.text))
        return false;
    rest = bytes_str(text.text);
    bool ignore_case = bytes_skip_prefix(&rest, "gitdir/i:");
    if (ignore_case || bytes_skip_prefix(&rest, "gitdir:"))
        return is_git_folder(reader, (const char *)rest.ptr, item->file, ignore_case);
    if (bytes_skip_prefix(&rest, "onbranch:"))
        return reader->branch.text[0] != '\0' &&
               git_config_match(with_all_below((const char *)rest.ptr).text, reader->branch.text,
                                false);
    return bytes_skip_prefix(&rest, "hasconfig:remote.*.url:") &&
           has_remote(reader, (const char *)rest.ptr);
}

static void add(struct reader *reader, const struct listed *item, enum git_scope scope,
                bool in_project)
{
    struct git_setting *setting = malloc(sizeof *setting);
    if (setting == NULL) {
        reader->failed = true;
        return;
    }
    *setting = (struct git_setting){.scope = scope,
                                    .in_project = in_project,
                                    .key = strndup((const char *)item->key.ptr, item->key.len),
                                    .value = strdup(item->value)};
    reader->failed |= setting->key == NULL || setting->value == NULL;
    *reader->end = setting;
    reader->end = &setting->next;
}

/* An included file has the scope of the one that includes it. */
static void read_settings(struct reader *reader, const char *file, enum git_scope scope,
                          size_t depth)
{
    const struct git_config *config = reader->config;
    struct buffer listing = {0};
    struct bytes rest = list(reader, file, &listing) ? buffer_view(&listing) : (struct bytes){0};
    for (struct listed item; take_listed(&rest, &item);) {
        struct path real = {0};
        if (item.file != NULL &&
            !git_config_may_read(config, item.file, false, &real, reader->problems))
            continue;
        bool in_project = item.file != NULL && path_below(real.text, config->project.text);
        if (file == NULL)
            scope = strcmp(item.scope, "system") == 0   ? GIT_SCOPE_SYSTEM
                    : strcmp(item.scope, "global") == 0 ? GIT_SCOPE_GLOBAL
                                                        : GIT_SCOPE_COMMAND;
        if (!is_include(reader, &item)) {
            add(reader, &item, scope, in_project);
            continue;
        }
        struct path path = git_config_expand(item.value);
        if (path.text[0] != '/' && item.file != NULL)
            path = path_join(path_parent(item.file).text, path.text);
        if (depth < MAX_INCLUDE_DEPTH &&
            git_config_may_read(config, path.text, in_project, &real, reader->problems))
            read_settings(reader, path.text, scope, depth + 1);
    }
    buffer_free(&listing);
}

static void find_repository(struct reader *reader, const char *given)
{
    struct path top = reader->config->project;
    while (!path_exists(path_join(top.text, ".git").text) && strcmp(top.text, "/") != 0)
        top = path_parent(top.text);
    if (!worktree_find_history(top.text, &reader->git_folder, &reader->common_folder)) {
        reader->git_folder = (struct path){0};
        return;
    }
    const char *current = getenv("PWD");
    struct path named = path_format("%s", current != NULL ? current : "/"), real;
    bool is_same = path_extend(named.text, path_join(given, ".git").text) &&
                   realpath(named.text, real.text) != NULL &&
                   strcmp(real.text, reader->git_folder.text) == 0;
    reader->given_git_folder = is_same ? named : reader->git_folder;
    worktree_read_branch(reader->git_folder.text, &reader->branch);
}

enum status git_config_load(const char *project, struct git_config *out, struct strings *problems,
                            struct error *err)
{
    struct reader reader = {.config = out, .end = &out->settings, .problems = problems};
    if (realpath(project, out->project.text) == NULL)
        return ST_OK; /* Copying it fails with a better message. */
    find_repository(&reader, project);
    read_settings(&reader, NULL, GIT_SCOPE_SYSTEM, 0);
    return reader.failed ? error_no_memory(err) : ST_OK;
}

const struct git_setting *git_config_find(const struct git_config *config, const char *key)
{
    const struct git_setting *last = NULL;
    for (const struct git_setting *setting = config->settings; setting; setting = setting->next)
        if (strcmp(setting->key, key) == 0)
            last = setting;
    return last;
}

void git_config_free(struct git_config *config)
{
    while (config->settings != NULL) {
        struct git_setting *setting = config->settings;
        config->settings = setting->next;
        free(setting->key);
        free(setting->value);
        free(setting);
    }
}
