/* nightlog-agent apply */
#include "commands.h"

#include "apply/branch.h"
#include "apply/install.h"
#include "apply/output.h"
#include "apply/project.h"
#include "apply/undo.h"
#include "apply/verified.h"
#include "base/embedded.h"
#include "base/keyfile.h"
#include "base/log_client.h"
#include "base/program.h"
#include "base/signer.h"
#include "workspace/patch.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct option_spec apply_options[] = {
    {"workspace", "DIR", "the folder to change", 0},
    {"print", NULL, "write the patch to standard output instead", 0},
    {"branch", "NAME", "commit to this new branch, with a proof, and leave the files alone", 0},
    {"message", "TEXT", "with --branch: the commit's message, in place of the task", 0},
    {"dry-run", NULL, "check and show all, but change nothing", 0},
    {"undo", NULL, "put back what applying this run replaced", 0},
    {"allow-unsafe", NULL, "accept git's own files, and links that lead out of the folder", 0},
    {"force", NULL, "use a patch that was withheld because it holds a secret", 0},
    {"signer", "VKEY", "accept a run of this key in place of this agent's own", 0},
    {"key", "FILE", "this agent's private key, if it is not the home's", OPTION_LASTING},
    {"bundle", "FILE", "read the run from a bundle", 0},
    {"policy", "FILE", "with --log or --bundle: the logs and witnesses to trust", OPTION_LASTING},
    {0},
};

static enum status choose_signer(const struct options *options, struct vkey_text *out,
                                 struct error *err)
{
    const char *given = options_get(options, "signer");
    if (given != NULL) {
        struct public_key key;
        if (vkey_parse(bytes_trim(bytes_str(given)), KEY_ED25519, &key, err) != ST_OK)
            return error_wrap(err, "--signer");
        *out = vkey_text(&key);
        return ST_OK;
    }
    const char *file = options_get(options, "key");
    struct path own = path_join(options_home(options), EMBEDDED_AGENT_KEY);
    struct signer *signer = NULL;
    if (keyfile_load(file != NULL ? file : own.text, &signer, err) != ST_OK)
        return error_wrap(err, "name the key that signed the run with --signer VKEY, or the "
                               "agent's with --key FILE or --home DIR");
    *out = vkey_text(signer_public(signer));
    signer_free(signer);
    return ST_OK;
}

static enum status load_withheld(const struct options *options, struct verified_run *run,
                                 struct error *err)
{
    enum status st = verified_run_load_withheld(run, options_home(options), err);
    if (st == ST_OK && !run->patch.no_new_secret && !options_switch(options, "force"))
        return error_set(err, ST_DENIED,
                         "its patch was withheld, because it holds a secret or adds a secret's "
                         "placeholder. Read %s/runs/%s/" PATCH_WITHHELD_FILE ", then add --force",
                         options_home(options), run->name);
    return st;
}

static enum status open_target(const struct options *options, struct target *out, struct error *err)
{
    return target_open(options_get(options, "workspace"), options_home(options),
                       options_switch(options, "dry-run"), out, err);
}

/* A dry run shows the patch's files even if it would be refused. */
static enum status install(const struct options *options, const struct verified_run *run,
                           struct error *err)
{
    struct installation installation = {.run = run->name,
                                        .diff = buffer_view(&run->patch.diff),
                                        .allow_unsafe = options_switch(options, "allow-unsafe")};
    struct buffer report = {0};
    struct target target;
    output_append_run(run, &report);
    enum status st = buffer_check(&report, err);
    if (st == ST_OK)
        st = open_target(options, &target, err);
    if (st == ST_OK) {
        st = patch_install(&target, &installation, err);
        target_close(&target);
    }
    if (st == ST_OK)
        output_append_outcome(&installation, options_get(options, "workspace"), target.dry_run,
                              &report);
    if (st == ST_OK || options_switch(options, "dry-run"))
        fputs(buffer_str(&report), stdout);
    buffer_free(&report);
    strings_free(&installation.paths);
    strings_free(&installation.uncommitted);
    return st;
}

static enum status make_branch(const struct options *options, const struct verified_run *run,
                               struct branch_facts *facts, struct error *err)
{
    const struct branch_request request = {.name = options_get(options, "branch"),
                                           .message = options_get(options, "message"),
                                           .allow_unsafe = options_switch(options, "allow-unsafe"),
                                           .dry_run = options_switch(options, "dry-run")};
    struct repository repository;
    if (branch_open_repository(options_get(options, "workspace"), &request, &repository, err) !=
        ST_OK)
        return error_status(err);
    if (run->patch.diff.len == 0)
        return error_set(err, ST_CONFLICT, "it changed nothing, so there is no branch to make");
    if (branch_facts_finish(facts, options_home(options), err) != ST_OK)
        return error_status(err);
    struct buffer report = {0};
    output_append_run(run, &report);
    enum status st =
        branch_make(&repository, &request, facts, buffer_view(&run->patch.diff), &report, err);
    if (st == ST_OK || request.dry_run)
        fputs(buffer_str(&report), stdout);
    buffer_free(&report);
    return st;
}

/* Here "latest" is the run that was applied last. */
static int undo(const struct options *options, const char *run)
{
    struct error err;
    struct target target;
    struct journal_file file;
    enum status st = open_target(options, &target, &err);
    if (st == ST_OK) {
        st = undo_run(&target, strcmp(run, "latest") == 0 ? NULL : run, &file, &err);
        target_close(&target);
    }
    if (st != ST_OK) {
        error_prefix(&err, "cannot undo %s", run);
        return program_fail(&err, st == ST_USAGE ? EXIT_USAGE : 1);
    }
    printf(target.dry_run ? "would undo %s; nothing was changed\n"
                          : "undid %s: its files are as they were before\n",
           file.run);
    return 0;
}

static enum status check_usage(const struct options *options, struct vkey_text *signer,
                               struct error *err)
{
    const char *folder = options_get(options, "workspace");
    if (options_switch(options, "print") == (folder != NULL))
        return error_set(err, ST_USAGE, "apply needs either --workspace DIR or --print");
    if (folder == NULL && (options_switch(options, "undo") || options_switch(options, "dry-run")))
        return error_set(err, ST_USAGE, "--undo and --dry-run need --workspace DIR, not --print");
    if (options_given(options, "branch") && (folder == NULL || options_switch(options, "undo")))
        return error_set(
            err, ST_USAGE,
            "--branch needs --workspace DIR, and cannot be undone with --undo: delete the branch");
    if (options_given(options, "message") && !options_given(options, "branch"))
        return error_set(err, ST_USAGE, "--message needs --branch NAME");
    if (folder != NULL && access(path_format("%s/.", folder).text, F_OK) != 0)
        return error_set(err, ST_USAGE, "--workspace: %s is not a folder", folder);
    if (options_home(options) == NULL)
        return error_set(err, ST_USAGE, "HOME is not set: name the agent's folder with --home DIR");
    return options_switch(options, "undo") ? ST_OK : choose_signer(options, signer, err);
}

static int run_apply(const struct options *options)
{
    struct error err;
    struct vkey_text signer;
    if (check_usage(options, &signer, &err) != ST_OK)
        return program_fail(&err, EXIT_USAGE);
    const char *run = options_arguments(options, NULL)[0];
    const char *folder = options_get(options, "workspace");
    if (options_switch(options, "undo"))
        return undo(options, run);
    struct verified_run verified = {0};
    struct branch_facts facts = {0};
    bool to_branch = options_given(options, "branch");
    if (to_branch)
        verified.also = branch_facts_observer(&facts);
    enum status st = verified_run_fetch(options, run, signer.text, &verified, &err);
    if (st == ST_OK && folder != NULL)
        st = project_check(folder, &verified, options, signer.text, &err);
    if (st == ST_OK && verified.patch.withheld)
        st = load_withheld(options, &verified, &err);
    if (st == ST_OK && to_branch)
        st = make_branch(options, &verified, &facts, &err);
    else if (st == ST_OK)
        st = folder != NULL ? install(options, &verified, &err)
                            : output_print_patch(buffer_view(&verified.patch.diff), &err);
    if (st == ST_OK)
        output_say_caveats(&verified);
    recorded_patch_free(&verified.patch);
    branch_facts_free(&facts);
    if (st == ST_OK)
        return 0;
    error_prefix(&err, "cannot apply %s", run);
    return program_fail(&err, st == ST_USAGE ? EXIT_USAGE : 1);
}

const struct command apply_command = {
    .name = "apply",
    .usage = "(RUN | latest) (--workspace DIR [--branch NAME] | --print) [options]",
    .summary = "Verify a run, then apply its patch whole or not at all.",
    .details = "Exits 0 if it applied or there was nothing to apply, 1 if it did not, and 2 for "
               "wrong usage.",
    .example = "nightlog-agent apply latest --workspace .",
    .syntax.lists = {apply_options, log_client_options, common_options},
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run_apply,
};
