/* Usage: measure-rules (shell | python | output | secrets) [--lines] FILE...
 *
 * Counts how many examples the built-in rules match. Each file is one example; with --lines each
 * line is, with " ⏎ " standing for a line end inside it. Prints a row for every example (what
 * happened, the rule, the text) and then the totals on stderr. It runs none of them.
 */
#include "base/files.h"
#include "core/text.h"
#include "rules/rules.h"
#include "rules/secrets.h"
#include "rules/words.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tally {
    struct rules *rules;
    struct secrets *secrets;
    const char *kind;
    size_t examples;
    size_t matched;
    size_t blocked;
};

static void must(enum status status, const struct error *err)
{
    if (status != ST_OK) {
        fprintf(stderr, "measure-rules: %s\n", err->message);
        exit(2);
    }
}

static void measure(struct tally *tally, const char *path, struct bytes text)
{
    struct rule_matches matches = {0};
    struct error err = {0};
    const char *id = NULL;
    if (strcmp(tally->kind, "secrets") == 0)
        id = secrets_find(tally->secrets, text);
    else if (strcmp(tally->kind, "shell") == 0)
        must(rules_check_shell(tally->rules, text, &matches, &err), &err);
    else if (strcmp(tally->kind, "python") == 0)
        must(rules_check_python(tally->rules, text, &matches, &err), &err);
    else
        must(rules_check_output(tally->rules, text, &matches, &err), &err);
    if (matches.count > 0) {
        id = matches.items[0].id;
        text = buffer_view(&matches.items[0].text);
    }
    struct buffer shown = {0};
    text_escape(&shown, utf8_cut(text, 200));
    printf("%s\t%s\t%s\t%s\n",
           matches.blocked ? "blocked"
           : id != NULL    ? "noted"
                           : "quiet",
           id != NULL ? id : "-", path, buffer_str(&shown));
    tally->examples++;
    tally->matched += id != NULL;
    tally->blocked += matches.blocked;
    buffer_free(&shown);
    rule_matches_free(&matches);
}

static void measure_lines(struct tally *tally, const char *path, struct bytes text)
{
    struct bytes mark = bytes_str(" ⏎ "), line;
    while (bytes_take_line(&text, &line)) {
        if (line.len == 0 || text_starts(line, "## "))
            continue;
        struct buffer example = {0};
        for (size_t at; (at = text_find(line, 0, mark)) != SIZE_MAX;) {
            buffer_append(&example, text_until(line, at));
            byte_append(&example, '\n');
            line = text_from(line, at + mark.len);
        }
        buffer_append(&example, line);
        measure(tally, path, buffer_view(&example));
        buffer_free(&example);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3 || !word_in(bytes_str(argv[1]), "shell python output secrets")) {
        fputs("usage: measure-rules (shell | python | output | secrets) [--lines] FILE...\n",
              stderr);
        return 2;
    }
    struct tally tally = {.kind = argv[1]};
    struct error err = {0};
    must(rules_open(&tally.rules, &err), &err);
    must(rules_check_examples(tally.rules, &err), &err);
    must(secrets_open(bytes_of(NULL, 0), &tally.secrets, &err), &err);
    bool lines = strcmp(argv[2], "--lines") == 0;
    for (int i = 2 + lines; i < argc; i++) {
        struct buffer text = {0};
        must(file_read(argv[i], 64U << 20, &text, &err), &err);
        (lines ? measure_lines : measure)(&tally, argv[i], buffer_view(&text));
        buffer_free(&text);
    }
    fprintf(stderr, "%zu examples, %zu matched, %zu blocked\n", tally.examples, tally.matched,
            tally.blocked);
    rules_close(tally.rules);
    secrets_close(tally.secrets);
    return 0;
}
