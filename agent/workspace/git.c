#include "workspace/git.h"

#include "base/beneath.h"
#include "workspace/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char settings[] = "[core]\n"
                               "bare = false\n"
                               "fsync = none\n"
                               "attributesFile = ../git/attributes\n"
                               "[pack]\n"
                               "compression = 0\n"
                               "[fastimport]\n"
                               "unpackLimit = 0\n";

/* These outrank any .gitattributes, so that bytes are never converted. */
static const char attributes[] = "* -text -ident !filter !eol !working-tree-encoding !diff\n";

const char *git_program(void)
{
    static const char *const places[] = {"/usr/local/bin/git", "/usr/bin/git"};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (access(places[i], X_OK) == 0)
            return places[i];
    return NULL;
}

enum status git_require(struct error *err)
{
    if (git_program() != NULL)
        return ST_OK;
    return error_set(err, ST_USAGE,
                     "patches need git in /usr/bin or /usr/local/bin: apt-get install git");
}

static int put(int root, const char *path, struct bytes content)
{
    int code = tree_make_parents(root, path);
    if (code != 0)
        return code;
    int fd = beneath_open(root, path, O_WRONLY | O_CREAT | O_TRUNC);
    if (fd < 0)
        return errno;
    code = io_write_stream(fd, content);
    close(fd);
    return code;
}

static int fill(int root, struct bytes excludes, int *tree)
{
    const struct {
        const char *path;
        struct bytes content;
    } files[] = {
        {"git/HEAD", bytes_str("ref: refs/heads/none\n")},
        {"git/config", bytes_str(settings)},
        {"git/info/attributes", bytes_str(attributes)},
        {"git/info/exclude", excludes},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        int code = put(root, files[i].path, files[i].content);
        if (code != 0)
            return code;
    }
    if (mkdirat(root, "git/objects", 0700) != 0 || mkdirat(root, "git/refs", 0700) != 0 ||
        mkdirat(root, "tree", 0700) != 0)
        return errno;
    *tree = openat(root, "tree", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *tree < 0 ? errno : 0;
}

enum status git_open(const char *folder, struct bytes excludes, struct git *git, struct error *err)
{
    *git = (struct git){.folder = path_trimmed(folder), .tree = -1};
    enum status st = git_require(err);
    if (st != ST_OK)
        return st;
    if (!folder_remove(folder) || mkdir(folder, 0700) != 0)
        return error_system(err, errno, "make %s", folder);
    int root = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int code = root < 0 ? errno : fill(root, excludes, &git->tree);
    io_close(&root);
    if (code == 0)
        return ST_OK;
    git_close(git);
    return error_system(err, code, "fill %s", folder);
}

static enum status run(const char *const *argv, const char *command, char *const *environment,
                       struct bytes input, struct buffer *out, struct error *err)
{
    struct process_result result = {0};
    enum status st = process_run(argv, environment, input, &result, err);
    if (st == ST_OK && result.exit_status != 0) {
        struct bytes said = buffer_view(&result.err);
        struct bytes line = bytes_str("no message");
        if (bytes_take_line(&said, &line))
            bytes_skip_prefix(&line, "error: ");
        st = error_set(err, result.exit_status == 1 ? ST_CONFLICT : ST_IO, "git %s: %.*s", command,
                       BYTES_ARG(line));
    }
    if (st == ST_OK && out != NULL) {
        buffer_append(out, buffer_view(&result.out));
        st = buffer_check(out, err);
    }
    process_result_free(&result);
    return st;
}

enum status git_run_with(const char *const *options, char *const *environment,
                         const char *const *arguments, struct bytes input, struct buffer *out,
                         struct error *err)
{
    const char *program = git_program();
    if (program == NULL)
        return error_set(err, ST_IO, "git is no longer installed");
    struct strings argv = {0};
    strings_add(&argv, program);
    strings_add_all(&argv, options);
    strings_add_all(&argv, arguments);
    enum status st = argv.failed
                         ? error_no_memory(err)
                         : run(strings_view(&argv), arguments[0], environment, input, out, err);
    strings_free(&argv);
    return st;
}

enum status git_run(const struct git *git, const char *const *arguments, struct bytes input,
                    struct buffer *out, struct error *err)
{
    static char *const environment[] = {
        "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_DIR=../git",
        "GIT_WORK_TREE=.",       "GIT_FLUSH=0",         NULL,
    };
    struct path tree = path_join(git->folder.text, "tree");
    const char *const options[] = {"-C", tree.text, NULL};
    return git_run_with(options, environment, arguments, input, out, err);
}

enum status git_list_config(const char *file, struct buffer *out, struct error *err)
{
    static const char *const inherited[] = {"HOME=", "XDG_CONFIG_HOME=", "GIT_CONFIG_"};
    struct strings environment = {0};
    strings_add_all(&environment,
                    (const char *const[]){"GIT_DIR=/dev/null", "GIT_TRACE2=0", "GIT_TRACE2_EVENT=0",
                                          "GIT_TRACE2_PERF=0", NULL});
    for (char **variable = environ; file == NULL && *variable != NULL; variable++)
        for (size_t i = 0; i < COUNT_OF(inherited); i++)
            if (strncmp(*variable, inherited[i], strlen(inherited[i])) == 0)
                strings_add(&environment, *variable);
    const char *const argv[] = {git_program(),
                                "--no-pager",
                                "config",
                                "--list",
                                "-z",
                                "--show-scope",
                                "--show-origin",
                                "--no-includes",
                                file != NULL ? "--file" : NULL,
                                file,
                                NULL};
    enum status st = environment.failed ? error_no_memory(err) : git_require(err);
    if (st == ST_OK)
        st = run(argv, "config", environment.items, (struct bytes){0}, out, err);
    strings_free(&environment);
    return st;
}

enum status git_put(const struct git *git, const char *path, struct bytes content,
                    struct error *err)
{
    int code = put(git->tree, path, content);
    return code == 0 ? ST_OK : error_system(err, code, "write %s under %s", path, git->folder.text);
}

enum status git_put_attributes(const struct git *git, bool of_user, struct bytes content,
                               struct error *err)
{
    int root = open(git->folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int code =
        root < 0 ? errno : put(root, of_user ? "git/attributes" : "git/info/attributes", content);
    io_close(&root);
    return code == 0 ? ST_OK
                     : error_system(err, code, "write attributes under %s", git->folder.text);
}

void git_close(struct git *git)
{
    io_close(&git->tree);
    folder_remove(git->folder.text); /* If it stays, the next git_open() removes it. */
}
