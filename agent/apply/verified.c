#include "apply/verified.h"

#include "base/embedded.h"
#include "base/process.h"
#include "base/sibling.h"
#include "base/strings.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define VERIFIER_USAGE 2

struct fetch {
    const struct options *options;
    const char *run;
    struct path bundle;
    struct process_result result;
    json_t *report;
};

static void pass_on(const struct options *options, const char *name, struct strings *argv)
{
    for (const char *const *value = options_list(options, name, NULL); *value != NULL; value++)
        strings_printf(argv, "--%s=%s", name, *value);
}

static void add_trust(const struct options *options, struct strings *argv)
{
    const char *policy = options_get(options, "policy");
    if (options_home(options) != NULL)
        strings_printf(argv, "--home=%s", options_home(options));
    if (options_env_file(options) != NULL)
        strings_printf(argv, "--env-file=%s", options_env_file(options));
    bool named = options_get(options, "log") != NULL || options_get(options, "bundle") != NULL;
    if (policy != NULL && named)
        strings_printf(argv, "--policy=%s", policy);
    else if (options_get(options, "log") == NULL && options_home(options) != NULL)
        strings_printf(argv, "--policy=%s/" EMBEDDED_POLICY, options_home(options));
}

static enum status explain(const struct fetch *fetch, struct error *err)
{
    struct bytes said = bytes_trim(buffer_view(&fetch->result.err));
    const char *verdict = json_string_value(json_object_get(fetch->report, "verdict"));
    const char *reason = json_string_value(json_object_get(fetch->report, "error"));
    if (reason == NULL)
        reason = json_string_value(json_array_get(json_object_get(fetch->report, "incomplete"), 0));
    if (reason != NULL)
        said = bytes_str(reason);
    if (fetch->result.exit_status == VERIFIER_USAGE)
        return error_set(err, ST_USAGE, "%.*s", BYTES_ARG(said));
    return error_set(err, ST_INVALID, "its verdict is \"%s\": %.*s", verdict ? verdict : "none",
                     BYTES_ARG(said));
}

/* Frees the flags. */
static enum status run_verifier(struct fetch *fetch, const char *command, struct strings *flags,
                                struct error *err)
{
    struct path program;
    struct strings argv = {0};
    enum status st = sibling_find("nightlog-verify", &program, err);
    if (st == ST_OK) {
        strings_add(&argv, program.text);
        strings_add(&argv, command);
        strings_add(&argv, "--json");
        add_trust(fetch->options, &argv);
        for (size_t i = 0; i < flags->count; i++)
            strings_add(&argv, flags->items[i]);
        strings_add(&argv, fetch->run);
        st = argv.failed || flags->failed ? error_no_memory(err) : ST_OK;
    }
    if (st == ST_OK)
        st = process_run((const char *const *)argv.items, environ, (struct bytes){0},
                         &fetch->result, err);
    strings_free(flags);
    strings_free(&argv);
    json_decref(fetch->report);
    fetch->report = json_loads(buffer_str(&fetch->result.out), JSON_ALLOW_NUL, NULL);
    return st != ST_OK || fetch->result.exit_status == 0 ? st : explain(fetch, err);
}

static enum status export_run(struct fetch *fetch, struct error *err)
{
    struct strings flags = {0};
    pass_on(fetch->options, "bundle", &flags);
    if (flags.count == 0) {
        pass_on(fetch->options, "log", &flags);
        pass_on(fetch->options, "read-token-file", &flags);
        pass_on(fetch->options, "ca-file", &flags);
    }
    strings_printf(&flags, "--out=%s", fetch->bundle.text);
    return run_verifier(fetch, "export", &flags, err);
}

static enum status verify_bundle(struct fetch *fetch, const char *signer,
                                 struct verified_patch *out, struct error *err)
{
    struct strings flags = {0};
    strings_printf(&flags, "--bundle=%s", fetch->bundle.text);
    strings_printf(&flags, "--signer=%s", signer);
    enum status st = run_verifier(fetch, "run", &flags, err);
    if (st != ST_OK)
        return st;
    const char *verdict = json_string_value(json_object_get(fetch->report, "verdict"));
    const char *status = json_string_value(json_object_get(fetch->report, "status"));
    if (verdict == NULL || strcmp(verdict, "verified") != 0)
        return explain(fetch, err);
    (void)snprintf(out->status, sizeof out->status, "%s", status != NULL ? status : "unknown");
    out->findings = json_array_size(json_object_get(fetch->report, "findings"));
    return ST_OK;
}

/* A night's output may be larger than memory. */
static enum status read_bundle(const char *path, struct verified_patch *out, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(err, errno, "open %s", path);
    struct stat info = {0};
    void *bytes = MAP_FAILED;
    if (fstat(fd, &info) == 0)
        bytes = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    enum status st = bytes == MAP_FAILED
                         ? error_system(err, errno, "read %s", path)
                         : verified_patch_read(bytes_of(bytes, (size_t)info.st_size), out, err);
    if (bytes != MAP_FAILED)
        munmap(bytes, (size_t)info.st_size);
    close(fd);
    return st;
}

enum status verified_patch_fetch(const struct options *options, const char *run, const char *signer,
                                 struct verified_patch *out, struct error *err)
{
    if (!run_name_valid(bytes_str(run)))
        return error_set(err, ST_USAGE, "that is not the name of a run");
    const char *temporary = getenv("TMPDIR");
    struct path folder = path_join(temporary != NULL && temporary[0] == '/' ? temporary : "/tmp",
                                   "nightlog-apply-XXXXXX");
    if (mkdtemp(folder.text) == NULL)
        return error_system(err, errno, "make %s", folder.text);
    struct fetch fetch = {.options = options, .run = run};
    fetch.bundle = path_join(folder.text, "run.bundle");
    enum status st = export_run(&fetch, err);
    if (st == ST_OK)
        st = verify_bundle(&fetch, signer, out, err);
    if (st == ST_OK)
        st = read_bundle(fetch.bundle.text, out, err);
    unlink(fetch.bundle.text);
    rmdir(folder.text);
    json_decref(fetch.report);
    process_result_free(&fetch.result);
    return st;
}
