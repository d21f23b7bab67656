/* Toolchains, caches and settings that the agent adds to a sandbox. */
#include "unit/sandbox_rig.h"

#include "base/files.h"
#include "workspace/copy.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CACHE SANDBOX_HOME "/.cache/tool"
#define LIST_CACHE "ls -lRA --time-style=full-iso 'my cache,:'; cat 'my cache,:'/a/*"

static struct extras extras;

static enum status copy_cache(const char *from, const char *to, struct error *err)
{
    const struct workspace_config config = {from, to,
                                            .owner = {sandbox_owner().uid, sandbox_owner().gid}};
    return copy_tree(&config, from, to, &(struct workspace_totals){0}, err);
}

static struct rig *with_extras(void **state, enum sandbox_profile profile)
{
    struct rig *rig = *state;
    extras_free(&extras);
    rig->config.profile = profile;
    rig->config.extras = &extras;
    rig->config.copy_cache = copy_cache;
    return rig;
}

static void add(const struct rig *rig, enum extra_kind kind, const char *name, const char *path)
{
    struct path source = path_join(rig->folder, name);
    extras_add(&extras, kind, source.text, path ? path : source.text);
}

static void use_a_cache(struct rig *rig, const char *method)
{
    rig_host("mkdir -p 'my cache,:'/a; cd 'my cache,:'; echo 1 >a/kept; echo 2 >a/changed; echo 3 "
             ">a/gone;"
             "chmod -R go= .; cd ..; (" LIST_CACHE ") >before");
    add(rig, EXTRA_CACHE, "my cache,:", CACHE);
    rig_shell(rig, "cd " CACHE "/a && echo 4 >>changed && rm gone && echo 5 >new && mkdir ../b");
    rig_shell(rig, "cd " CACHE "; cat a/*; ls; : >missing/x");
    assert_string_equal(rig_output(rig), "2\n4\n1\n5\na\nb\n");
    assert_int_equal(rig->attempt_count, 0);
    assert_string_equal(sandbox_controls(rig->sandbox)->caches, method);
    rig_close(rig);
    rig_host("(" LIST_CACHE ") | cmp before; test ! -e sandbox");
}

static bool has_overlays(void)
{
    struct buffer text = {0};
    struct error err;
    bool listed = file_read("/proc/filesystems", 1 << 16, &text, &err) == ST_OK &&
                  strstr(buffer_str(&text), "overlay");
    buffer_free(&text);
    return listed;
}

static void writes_to_a_cache_last_for_the_run_and_stay_in_it(void **state)
{
    if (!has_overlays()) {
        print_message("This kernel has no overlay file system.\n");
        skip();
    }
    use_a_cache(with_extras(state, SANDBOX_DEV), "overlay");
}

/* ramfs cannot be mapped to another user, as root's overlays need. */
static void deny_the_cache_an_overlay(void)
{
    if (geteuid() != 0 || unshare(CLONE_NEWNS) != 0) {
        print_message("Mounting takes root.\n");
        skip();
    }
    rig_host("mount --make-rprivate /; mkdir 'my cache,:'; mount -t ramfs none 'my cache,:'");
}

static void without_overlays_a_cache_is_copied(void **state)
{
    deny_the_cache_an_overlay();
    use_a_cache(with_extras(state, SANDBOX_DEV), "copy");
    rig_host("umount 'my cache,:'");
}

/* A restart puts each cover back at its old path, where a step may have left a link. */
static void move_a_secret_and_restart(struct rig *rig)
{
    rig_host("mkdir -p 'my cache,:'/a outside; cd 'my cache,:'; echo kept >a/file; echo secret "
             ">a/key; chmod -R a+rwX . ../outside");
    add(rig, EXTRA_CACHE, "my cache,:", CACHE);
    rig->config.hidden = (const char *[]){"my cache,:/a/key", "tools/late"};
    rig->config.hidden_count = 2;
    rig_shell(rig, "cd " CACHE "; mv a b; ln -sT /oldroot$TOOLS/../outside a");
    rig_host("touch tools/late");
    rig_shell(rig, "cat " CACHE "/b/*");
    assert_string_equal(rig_output(rig), "kept\n");
    rig_close(rig);
    rig_host("rmdir outside");
}

static void a_secret_in_a_cache_cannot_be_moved_from_under_its_cover(void **state)
{
    move_a_secret_and_restart(with_extras(state, SANDBOX_DEV));
}

static void nor_can_one_in_a_copied_cache(void **state)
{
    deny_the_cache_an_overlay();
    move_a_secret_and_restart(with_extras(state, SANDBOX_DEV));
    rig_host("umount 'my cache,:'");
}

/* Root's steps cannot enter the one that is read-only, but own the cache. */
static void a_secret_in_a_private_folder_is_covered_and_the_cache_stays_usable(void **state)
{
    struct rig *rig = with_extras(state, SANDBOX_DEV);
    rig_host("umask 077; mkdir -p kit/a; echo kept >kit/a/file; echo secret >kit/a/key");
    add(rig, EXTRA_READ_ONLY, "kit", "/opt/kit");
    add(rig, EXTRA_CACHE, "kit", CACHE);
    rig->config.hidden = (const char *[]){"kit/a/key"};
    rig->config.hidden_count = 1;
    rig_shell(rig, "cat /opt/kit/a/key " CACHE "/a/*");
    assert_string_equal(rig_output(rig), "kept\n");
}

static void a_toolchain_is_read_only_and_on_the_path(void **state)
{
    struct rig *rig = with_extras(state, SANDBOX_DEV);
    rig_host(
        "mkdir -p kit/bin; printf '#!/bin/sh\\necho $KIT' >kit/bin/tool; echo secret >kit/token;"
        "chmod -R a+rwX kit; chmod a+x kit/bin/tool");
    add(rig, EXTRA_READ_ONLY, "kit/bin", NULL);
    add(rig, EXTRA_LINK, "kit/bin/tool", "/opt/links/alias");
    strings_add(&extras.search_path, "/opt/links");
    strings_add(&extras.variables, "KIT=found");
    rig_shell(rig, "env alias; cd $TOOLS/../kit; cat token; : >bin/new");
    assert_string_equal(rig_output(rig), "found\n");
    rig_expect(rig, "write", "filesystem blocked write ~/kit/bin/new EROFS\n");
}

static void files_are_there_under_both_profiles(void **state)
{
    for (enum sandbox_profile profile = SANDBOX_STRICT; profile <= SANDBOX_DEV; profile++) {
        struct rig *rig = with_extras(state, profile);
        extras_add_file(&extras, "/etc/toolrc", bytes_str("1\n"));
        extras_add_file(&extras, SANDBOX_HOME "/.config/tool/rc", bytes_str("2\n"));
        rig_shell(rig, "echo 3 >>~/.config/tool/rc; : >~/.config/tool/new");
        assert_int_equal(rig->result.exit_status, 0);
        rig_shell(rig, "cat /etc/toolrc ~/.config/tool/rc");
        assert_string_equal(rig_output(rig), profile == SANDBOX_DEV ? "1\n2\n3\n" : "1\n2\n");
        rig_close(rig);
        struct error err;
        REQUIRE_OK(workspace_destroy(rig->workspace, &err), err);
        rig->workspace = NULL;
    }
}

static void an_extra_shows_nothing_that_is_hidden_or_the_projects(void **state)
{
    struct rig *rig = with_extras(state, SANDBOX_DEV);
    rig_host("mkdir -p state/in kit user; echo secret | tee state/in/key kit/key user/note "
             ">project/.env;"
             "ln -s project link; chmod -R a+rX .");
    rig->config.hidden = (const char *[]){"state", "kit/key"};
    rig->config.hidden_count = 2;
    const char *const sources[] = {"state/in", "kit", "link", "user", ".", "missing"};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        add(rig, EXTRA_READ_ONLY, sources[i], path_format("/opt/shown/%zu", i).text);
        add(rig, EXTRA_CACHE, sources[i], path_format("/opt/cache/%zu", i).text);
    }
    setenv("HOME", path_join(rig->folder, "user").text, 1);
    rig_shell(rig, "ls /opt/*; grep -r secret /opt");
    unsetenv("HOME");
    assert_string_equal(rig_output(rig), "/opt/cache:\n1\n\n/opt/shown:\n1\n");
}

static int run(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(writes_to_a_cache_last_for_the_run_and_stay_in_it),
        RIG_TEST(a_toolchain_is_read_only_and_on_the_path),
        RIG_TEST(files_are_there_under_both_profiles),
        RIG_TEST(an_extra_shows_nothing_that_is_hidden_or_the_projects),
        RIG_TEST(a_secret_in_a_cache_cannot_be_moved_from_under_its_cover),
        RIG_TEST(a_secret_in_a_private_folder_is_covered_and_the_cache_stays_usable),
        RIG_TEST(without_overlays_a_cache_is_copied),
        RIG_TEST(nor_can_one_in_a_copied_cache),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    extras_free(&extras);
    return failures;
}

int main(void)
{
    return rig_as(RIG_INVOKER, run) + rig_as(RIG_PLAIN, run);
}
