#include "base/files.h"
#include "base/options.h"
#include "unit/scratch.h"

#include <string.h>
#include <sys/stat.h>

static const struct option_spec specs[] = {
    {"log", "URL", "", OPTION_LASTING},
    {"memory", "SIZE", "", OPTION_LASTING},
    {"allow-host", "HOST", "", OPTION_LASTING | OPTION_REPEATS},
    {"public", NULL, "", OPTION_LASTING},
    {"signer", "VKEY", "", 0},
    {0},
};

static struct options_syntax syntax = {.lists = {specs}};
static struct options *options;
static struct error err;

/* Both are split at spaces. The variables are the whole environment, besides a scratch HOME. */
static enum status parse(const char *variables, const char *arguments)
{
    static struct path words;
    struct path pairs = path_format("HOME=%s %s", scratch_path(), variables);
    char *argv[16], *rest, *word;
    int argc = 0;
    assert_int_equal(clearenv(), 0);
    for (word = strtok_r(pairs.text, " ", &rest); word != NULL; word = strtok_r(NULL, " ", &rest)) {
        const char *name = strsep(&word, "=");
        assert_int_equal(setenv(name, word, 1), 0);
    }
    words = path_format("%s", arguments);
    for (word = strtok_r(words.text, " ", &rest); word != NULL; word = strtok_r(NULL, " ", &rest))
        argv[argc++] = word;
    options_free(options);
    return options_parse(&syntax, argc, argv, &options, &err);
}

static void expect_list(const char *const *list, const char *want)
{
    struct buffer joined = {0};
    for (; *list != NULL; list++)
        buffer_printf(&joined, "%s%s", joined.len > 0 ? "|" : "", *list);
    assert_string_equal(buffer_str(&joined), want);
    buffer_free(&joined);
}

static void expect_values(const char *variables, const char *arguments, const char *name,
                          const char *want)
{
    REQUIRE_OK(parse(variables, arguments), err);
    expect_list(options_list(options, name, NULL), want);
}

static void flags_and_arguments_mix(void **state)
{
    (void)state;
    size_t count;
    expect_values("", "a --log u=v - --public b --signer=--x -- --memory", "log", "u=v");
    expect_list(options_arguments(options, &count), "a|-|b|--memory");
    assert_int_equal(count, 4);
    assert_string_equal(options_get(options, "signer"), "--x");
    assert_true(options_switch(options, "public") && options_given(options, "log"));
    assert_true(!options_get(options, "memory") && !options_get(options, "unknown"));
    expect_values("", "--log a --log b", "log", "b");
    expect_values("", "--signer a --signer a", "signer", "a");
    expect_values("", "--allow-host a,b --allow-host=c", "allow-host", "a,b|c");
}

static void a_wrapped_command_keeps_its_own_flags(void **state)
{
    (void)state;
    syntax.wraps_command = true;
    enum status st = parse("", "--public ls --log -- -h");
    syntax.wraps_command = false;
    REQUIRE_OK(st, err);
    expect_list(options_arguments(options, NULL), "ls|--log|--|-h");
}

static void bad_usage_names_its_cause(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"", "--logs=secret", "unknown flag --logs"},
        {"", "--lo a", "unknown flag --lo"},
        {"", "-l", "unknown flag -l"},
        {"", "--log", "--log needs a value: URL"},
        {"", "--log=", "--log needs a value: URL"},
        {"", "--log --public", "--log needs a value: URL"},
        {"", "--public=no", "--public takes no value"},
        {"", "--signer a --signer b", "--signer is given twice"},
        {"NIGHTLOG_PUBLIC=maybe", "", "NIGHTLOG_PUBLIC is \"maybe\", and must be 1 or 0"},
        {"", "--env-file absent", "open absent: No such file or directory"},
        {"NIGHTLOG_ENV_FILE=bad", "", "bad: line 2: expected NAME=value"},
    };
    const char *value;
    scratch_write("bad", "A=1\nsecret\n", 0600);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        REQUIRE(parse(cases[i][0], cases[i][1]) == ST_USAGE && options == NULL, "%s", cases[i][2]);
        assert_string_equal(err.message, cases[i][2]);
    }
    expect_values("NIGHTLOG_ENV_FILE=bad", "-h --unknown", "help", "1");
    assert_int_equal(options_require(options, "signer", &value, &err), ST_USAGE);
    assert_string_equal(err.message, "--signer is required");
}

static void a_flag_beats_the_environment_which_beats_the_file(void **state)
{
    (void)state;
    scratch_write(
        "file",
        "NIGHTLOG_LOG=early\r\nNIGHTLOG_LOG=file\r\nNIGHTLOG_PUBLIC=Yes\nOPENAI_API_KEY=k\n"
        "NIGHTLOG_ALLOW_HOST=a, b ,,c\nNIGHTLOG_SIGNER=s\nEMPTY=\n",
        0600);
    expect_values("NIGHTLOG_LOG=env", "--env-file file --log flag", "log", "flag");
    expect_values("NIGHTLOG_LOG=env", "--env-file file", "log", "env");
    assert_false(options_given(options, "log"));
    expect_values("NIGHTLOG_LOG=", "--env-file file", "log", "file");
    expect_values("", "--env-file file", "public", "1");
    expect_values("NIGHTLOG_PUBLIC=0", "--env-file file", "public", "");
    expect_values("", "--env-file file", "allow-host", "a|b|c");
    expect_values("", "--env-file file --allow-host d", "allow-host", "d");
    expect_values("NIGHTLOG_SIGNER=s", "--env-file file", "signer", "");
    assert_string_equal(options_variable(options, "OPENAI_API_KEY"), "k");
    assert_true(options_variable(options, "EMPTY") == NULL && getenv("OPENAI_API_KEY") == NULL);
}

static void the_home_is_absolute(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"", "", ".local/state/nightlog"},
        {"XDG_STATE_HOME=relative", "", ".local/state/nightlog"},
        {"XDG_STATE_HOME=/absent", "", "/absent/nightlog"},
        {"XDG_STATE_HOME=/absent NIGHTLOG_HOME=a/", "", "a"},
        {"NIGHTLOG_HOME=a", "--home /absent/b//", "/absent/b"},
        {"", "--env-file file", "moved"},
    };
    scratch_write("file", "NIGHTLOG_HOME=moved\n", 0600);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *want = cases[i][2];
        struct path in_scratch = path_join(scratch_path(), want);
        REQUIRE_OK(parse(cases[i][0], cases[i][1]), err);
        assert_string_equal(options_home(options), want[0] == '/' ? want : in_scratch.text);
    }
}

static void only_the_homes_env_file_is_read_unasked(void **state)
{
    (void)state;
    assert_int_equal(mkdir("home", 0700), 0);
    scratch_write("home/env", "NIGHTLOG_LOG=home\nNIGHTLOG_HOME=/absent\n", 0600);
    scratch_write(".env", "NIGHTLOG_LOG=workspace\n", 0600);
    scratch_write("empty", "", 0600);
    expect_values("", "", "log", "");
    assert_null(options_env_file(options));
    expect_values("", "--home home --env-file empty", "log", "");
    expect_values("", "--home home", "log", "home");
    assert_string_equal(options_home(options), path_join(scratch_path(), "home").text);
    assert_string_equal(options_env_file(options), path_join(scratch_path(), "home/env").text);
}

static void sizes_and_fractions_are_read_as_people_write_them(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint64_t value;
    } sizes[] = {{"0", 0},
                 {"65536", 65536},
                 {"7b", 7},
                 {"1k", 1024},
                 {"512m", 512 << 20},
                 {"512MB", 512 << 20},
                 {"512MiB", 512 << 20},
                 {"0.5g", 512 << 20},
                 {"2T", (uint64_t)2 << 40}},
      fractions[] = {{"2", 2000}, {"0.5", 500}, {".25", 250}, {"1.001", 1001}};
    static const char *const bad_sizes[] = {
        "", "m", "-1", "1.5", "1x", "1ib", "1mm", "1,5g", "16777216t", "18446744073709551616"};
    static const char *const bad_fractions[] = {"",       ".",  "0,5", "1.2.3",
                                                "0.0001", "-1", "1e3", "18446744073709552"};
    uint64_t got;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        REQUIRE(parse_size(bytes_str(sizes[i].text), &got) && got == sizes[i].value, "%s",
                sizes[i].text);
    for (size_t i = 0; i < COUNT_OF(fractions); i++)
        REQUIRE(parse_thousandths(bytes_str(fractions[i].text), &got) && got == fractions[i].value,
                "%s", fractions[i].text);
    for (size_t i = 0; i < COUNT_OF(bad_sizes); i++)
        REQUIRE(!parse_size(bytes_str(bad_sizes[i]), &got), "%s", bad_sizes[i]);
    for (size_t i = 0; i < COUNT_OF(bad_fractions); i++)
        REQUIRE(!parse_thousandths(bytes_str(bad_fractions[i]), &got), "%s", bad_fractions[i]);
}

static void a_bad_number_names_its_source_and_changes_nothing(void **state)
{
    (void)state;
    uint64_t value = 7;
    REQUIRE_OK(parse("NIGHTLOG_MEMORY=1k", "--log 0.5"), err);
    REQUIRE_OK(options_number(options, "signer", (struct option_range){0, 1}, &value, &err), err);
    assert_int_equal(options_number(options, "log", (struct option_range){0, 9}, &value, &err),
                     ST_USAGE);
    assert_string_equal(err.message, "--log: \"0.5\" is not a whole number");
    assert_int_equal(options_size(options, "memory", (struct option_range){0, 1023}, &value, &err),
                     ST_USAGE);
    assert_string_equal(err.message,
                        "NIGHTLOG_MEMORY (--memory): 1k is above the greatest value, 1023");
    assert_int_equal(
        options_thousandths(options, "log", (struct option_range){501, 900}, &value, &err),
        ST_USAGE);
    assert_string_equal(err.message, "--log: 0.5 is below the least value, 0.501");
    assert_int_equal(value, 7);
    REQUIRE_OK(options_size(options, "memory", (struct option_range){1024, 1024}, &value, &err),
               err);
    assert_int_equal(value, 1024);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(flags_and_arguments_mix),
        IN_SCRATCH(a_wrapped_command_keeps_its_own_flags),
        IN_SCRATCH(bad_usage_names_its_cause),
        IN_SCRATCH(a_flag_beats_the_environment_which_beats_the_file),
        IN_SCRATCH(the_home_is_absolute),
        IN_SCRATCH(only_the_homes_env_file_is_read_unasked),
        IN_SCRATCH(sizes_and_fractions_are_read_as_people_write_them),
        IN_SCRATCH(a_bad_number_names_its_source_and_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
