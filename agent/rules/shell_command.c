/* What one shell command means: the program that it really runs, and the code that it is given. */
#include "rules/fold.h"
#include "rules/shell.h"
#include "rules/words.h"

#define SHELLS "sh bash dash zsh ksh ash"
/* Every operand of these is a path, however it looks. */
#define FILE_PROGRAMS "rm rmdir unlink shred mv cp cat tee"

/* Programs that run the rest of their command line. */
static const struct wrapper {
    const char *name;
    const char *valued_options;
    unsigned operands;
} wrappers[] = {
    {"sudo", "-u -g -p -C -D -h -U --user --group", 0},
    {"doas", "-u -C", 0},
    {"env", "-u -C --unset --chdir", 0},
    {"xargs", "-I -n -P -d -L -s -a -E", 0},
    {"timeout", "-s -k --signal --kill-after", 1},
    {"nice", "-n", 0},
    {"ionice", "-c -n", 0},
    {"stdbuf", "-i -o -e", 0},
    {"time", "-f -o", 0},
    {"exec", "-a", 0},
    {"flock", "-w -E", 1},
    {"nohup", "", 0},
    {"setsid", "", 0},
    {"command", "", 0},
    {"builtin", "", 0},
    {"busybox", "", 0},
};

static bool split_assignment(struct bytes word, struct bytes *name, struct bytes *value)
{
    *name = text_take_while(&word, byte_is_name);
    *value = text_from(word, 1);
    return name->len > 0 && text_starts(word, "=");
}

static struct bytes skip_assignments(struct bytes words)
{
    struct bytes name, value;
    while (split_assignment(words_first(words), &name, &value))
        words_next(&words);
    return words;
}

static struct bytes skip_options(struct bytes words, const char *valued)
{
    while (text_starts(words_first(words), "-")) {
        if (word_in(words_next(&words), valued))
            words_next(&words);
    }
    return words;
}

static struct bytes program_name(struct bytes word)
{
    struct bytes name = word_basename(word);
    return name.len == 0 || text_has(word, " (") ? word : name;
}

/* The command that the wrapper at the start of `words` runs. Empty if there is none. */
static struct bytes unwrap(struct bytes words)
{
    struct bytes name = program_name(words_next(&words));
    if (bytes_is(name, "command") && word_in(words_first(words), "-v -V"))
        return bytes_of(NULL, 0);
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        if (!bytes_is(name, wrappers[i].name))
            continue;
        words = skip_options(words, wrappers[i].valued_options);
        for (unsigned n = 0; n < wrappers[i].operands; n++)
            words_next(&words);
        return skip_assignments(words);
    }
    return bytes_of(NULL, 0);
}

static void append_argument(const struct check *check, struct buffer *out, struct bytes word,
                            bool is_path)
{
    byte_append(out, ' ');
    if (byte_in(byte_at(word, 0), "<>"))
        byte_append(out, '\\'); /* It was quoted, and must not pass for a redirection. */
    if (is_path || byte_in(byte_at(word, 0), "/~") || word_in(word, ". ..") ||
        text_starts(word, "./") || text_starts(word, "../"))
        check_append_path(check, out, word);
    else
        word_append_unbroken(out, word);
}

static void append_line(const struct check *check, struct buffer *out, struct bytes words)
{
    struct bytes name = program_name(words_next(&words));
    bool takes_paths = word_in(name, FILE_PROGRAMS " find");
    if (out->len > 0)
        byte_append(out, '\n');
    word_append_unbroken(out, name);
    for (struct bytes word;
         out->len <= CHECK_WINDOW_BYTES && (word = words_next(&words)).len > 0;) {
        bool option = text_starts(word, "-");
        if (option && bytes_is(name, "find"))
            takes_paths = false;
        append_argument(check, out, word, takes_paths && !option && !bytes_is(word, "{}"));
    }
}

static void append_redirects(const struct check *check, struct buffer *out, struct bytes redirects)
{
    while (redirects.len > 0 && out->len <= CHECK_WINDOW_BYTES) {
        byte_append(out, ' ');
        buffer_append(out, words_next(&redirects));
        check_append_path(check, out, words_next(&redirects));
    }
}

/* Runs in a process of its own, so its `cd` does not last. */
static void check_child(struct check *check, struct bytes code, bool python)
{
    struct folder folder = check->folder;
    (python ? check_python : check_shell)(check, code);
    check->folder = folder;
}

/* Checks a script that the same step wrote earlier. It is forgotten, lest it call itself. */
static void check_written_file(struct check *check, struct bytes path, bool python)
{
    struct buffer name = {0}, code = {0};
    check_append_path(check, &name, path);
    buffer_append(&code, bindings_get(&check->files, buffer_view(&name)));
    bindings_set(&check->files, buffer_view(&name), bytes_of(NULL, 0));
    if (code.len > 0)
        check_child(check, buffer_view(&code), python);
    check_release(check, &name);
    check_release(check, &code);
}

static void check_interpreter(struct check *check, struct bytes arguments, struct bytes input,
                              bool python)
{
    bool inline_code = false, from_input = false;
    while (byte_in(byte_at(words_first(arguments), 0), "-+")) {
        struct bytes option = words_next(&arguments);
        if (text_starts(option, "--"))
            continue;
        if (text_has(option, python ? "m" : "n")) /* A module, or a syntax check. */
            return;
        inline_code |= text_has(option, "c");
        from_input |= option.len == 1 || (!python && text_has(option, "s"));
        if (byte_in(byte_at(option, option.len - 1), python ? "WX" : "oO"))
            words_next(&arguments);
    }
    if (inline_code)
        check_child(check, words_first(arguments), python);
    else if (from_input || arguments.len == 0)
        check_child(check, input, python);
    else
        check_written_file(check, words_first(arguments), python);
}

/* Each command between -exec and ';' or '+'. */
static void check_find_actions(struct check *check, struct bytes arguments)
{
    while (arguments.len > 0) {
        if (!word_in(words_next(&arguments), "-exec -execdir"))
            continue;
        struct bytes start = arguments;
        while (arguments.len > 0 && !word_in(words_first(arguments), "; +"))
            words_next(&arguments);
        check_words(check, bytes_before(start, arguments));
    }
}

static void check_given_code(struct check *check, struct bytes words, struct bytes input)
{
    struct bytes program = words_next(&words), name = program_name(program);
    if (word_in(name, SHELLS " source .")) {
        check_interpreter(check, words, input, false);
    } else if (text_starts(name, "python") || text_starts(name, "pypy")) {
        check_interpreter(check, words, input, true);
    } else if (word_in(name, "eval watch")) {
        struct buffer code = {0};
        words_join(&code, skip_options(words, "-n"));
        check_shell(check, buffer_view(&code));
        check_release(check, &code);
    } else if (bytes_is(name, "trap")) {
        check_child(check, words_first(words), false);
    } else if (word_in(name, "su runuser")) {
        while (words.len > 0 && !word_in(words_next(&words), "-c --command"))
            continue;
        check_child(check, words_first(words), false);
    } else if (bytes_is(name, "find")) {
        check_find_actions(check, words);
    } else if (text_has(program, "/")) {
        check_written_file(check, program, bytes_is(text_from(program, program.len - 3), ".py"));
    }
}

static void follow_state(struct check *check, struct bytes words)
{
    struct bytes rest = words, program = words_next(&rest), name, value;
    if (word_in(program, "cd pushd popd")) {
        struct bytes path = words_first(skip_options(rest, ""));
        bool home = rest.len == 0 && bytes_is(program, "cd");
        folder_change(&check->folder, home ? bytes_str("~") : path);
    } else if (bytes_is(program, "for")) {
        /* The first turn stands for them all. A pattern's matches are usually sifted further. */
        name = words_next(&rest);
        words_next(&rest);
        value = words_first(rest);
        bindings_set(&check->variables, name, text_has(value, "*?$") ? bytes_of(NULL, 0) : value);
    } else if (word_in(program, "read unset")) {
        while (rest.len > 0)
            bindings_set(&check->variables, words_next(&rest), bytes_of(NULL, 0));
    } else if (word_in(program, "export local readonly declare") ||
               skip_assignments(words).len == 0) {
        while (words.len > 0) {
            if (split_assignment(words_next(&words), &name, &value))
                bindings_set(&check->variables, name, value);
        }
    }
}

static void predict_output(struct check *check, struct bytes words, struct bytes input,
                           struct buffer *out)
{
    struct bytes name = program_name(words_next(&words));
    if (word_in(name, "echo printf")) {
        struct buffer joined = {0};
        words = skip_options(words, "");
        if (text_starts(words_first(words), "%s"))
            words_next(&words);
        words_join(&joined, words);
        for (struct bytes rest = buffer_view(&joined); rest.len > 0;)
            byte_append(out, text_take_escaped(&rest));
        check_release(check, &joined);
    } else if (bytes_is(name, "tee") || (bytes_is(name, "cat") && words.len == 0)) {
        buffer_append(out, input);
    } else if (bytes_is(name, "base64") && word_in(words_first(words), "-d -D --decode")) {
        fold_base64(out, input);
    }
}

static void remember_files(struct check *check, struct bytes redirects, struct bytes printed)
{
    while (words_first(redirects).len > 0) {
        bool written = text_starts(words_next(&redirects), ">");
        struct buffer name = {0};
        check_append_path(check, &name, words_next(&redirects));
        if (written && check_spend(check, printed.len))
            bindings_set(&check->files, buffer_view(&name), printed);
        check_release(check, &name);
    }
}

void shell_add_command(struct check *check, struct shell_pipeline *pipeline,
                       const struct shell_command *command)
{
    struct bytes all = buffer_view(&command->words), words = skip_assignments(all);
    struct bytes input = buffer_view(command->input.len > 0 ? &command->input : &pipeline->printed);
    struct bytes redirects = buffer_view(&command->redirects);
    struct buffer printed = {0};
    if (bytes_is(words_first(text_from(words, words_first(words).len + 1)), "="))
        return; /* Python's "su = 1". */
    if (!check_spend(check, all.len + redirects.len + input.len))
        return;
    for (struct bytes inner; (inner = unwrap(words)).len > 0; words = inner) {
        append_line(check, &pipeline->subject, bytes_before(words, inner));
        buffer_append_str(&pipeline->subject, " ...");
    }
    append_line(check, &pipeline->subject, words);
    append_redirects(check, &pipeline->subject, redirects);
    check_given_code(check, words, input);
    follow_state(check, words.len > 0 ? words : all);
    predict_output(check, words, input, &printed);
    remember_files(check, redirects, buffer_view(&printed));
    check_release(check, &pipeline->printed);
    pipeline->printed = printed;
}

void shell_end_pipeline(struct check *check, struct shell_pipeline *pipeline, struct bytes source,
                        uint64_t blocks_before)
{
    check_subject(check, RULE_SHELL, buffer_view(&pipeline->subject), source, blocks_before);
    check_release(check, &pipeline->subject);
    check_release(check, &pipeline->printed);
}

void check_words(struct check *check, struct bytes words)
{
    if (!check_enter(check))
        return;
    struct shell_command command = {0};
    struct shell_pipeline pipeline = {0};
    struct buffer source = {0};
    uint64_t blocks_before = check->blocks;
    buffer_append(&command.words, words);
    words_join(&source, words);
    shell_add_command(check, &pipeline, &command);
    shell_end_pipeline(check, &pipeline, buffer_view(&source), blocks_before);
    check_release(check, &command.words);
    check_release(check, &source);
    check_leave(check);
}
