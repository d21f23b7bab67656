/* Which absent names the decoy must be asked about each time. */
#include "unit/unit.h"

#include "sandbox/observe/credentials.h"

/* The kernel remembers that any other name is absent, and the decoy is not asked again. */
static void every_folder_on_the_way_to_a_secret_is_near_it(void **state)
{
    static const struct {
        const char *path;
        bool near;
    } cases[] = {
        {"/home", true},
        {"/home/anyone", true},
        {"/home/anyone/.cargo", true},
        {"/home/anyone/.cargo/bin", false},
        {"/home/anyone/src", false},
        {"/home/staff/lab", true},
        {"/home/staff/lab/user/.config/git", true},
        {"/home/staff/lab/user/.config/git/config", false},
        {"/home/agent/.config", true},
        {"/home/agent/.npmrc", false},
        {"/root", true},
        {"/etc/ssh", true},
        {"/etc/ssl", true},
        {"/etc/ld.so.preload", false},
        {"/var/run", true},
        {"/srv", true},
        {"/srv/state/agent.key", true},
        {"/srv/other", false},
        {"/tmp/keys", true},
        {"/tmp/x", false},
    };
    struct settings settings = {.user_home = "/home/staff/lab/user"};
    (void)state;
    strings_add(&settings.hidden, "/srv/state");
    strings_add(&settings.hidden, "/var/tmp/keys/key");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (credential_is_near(&settings, cases[i].path) != cases[i].near)
            fail_msg("%s: want %d", cases[i].path, cases[i].near);
    strings_free(&settings.hidden);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_folder_on_the_way_to_a_secret_is_near_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
