/* Splits shell text into commands. It never refuses: a shell runs all that precedes an error. */
#include "rules/shell.h"
#include "rules/words.h"

#define KEYWORDS "if then elif else fi while until do done ! { } esac"

struct lexer {
    struct check *check;
    struct bytes in;
    /* Here-documents are read ahead. Unless ptr is NULL, the next line end leads on to here. */
    struct bytes after_documents;
};

/* The commands between a pair of parentheses, or of the whole text. */
struct list {
    struct shell_command command;
    struct shell_pipeline pipeline;
    struct bytes source; /* From the pipeline's first word on; empty before that. */
    size_t source_len;
    uint64_t blocks_before;
    bool in_case_pattern;
};

static void read_list(struct lexer *lx, bool nested);

static int peek(const struct lexer *lx, size_t ahead)
{
    return byte_at(lx->in, ahead);
}

static void skip(struct lexer *lx, size_t count)
{
    lx->in = text_from(lx->in, count);
}

static bool accept(struct lexer *lx, const char *text)
{
    return bytes_skip_prefix(&lx->in, text);
}

static bool is_blank(int c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\0';
}

static bool is_not_line_end(int c)
{
    return c != '\n';
}

/* NUL ends a word in the list, and no shell passes it on. */
static void append_text(struct buffer *out, struct bytes text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] != '\0')
            byte_append(out, text.ptr[i]);
    }
}

static void copy_byte(struct lexer *lx, struct buffer *out)
{
    append_text(out, text_until(lx->in, 1));
    skip(lx, 1);
}

/* Skips from an opening bracket to its partner. */
static void skip_brackets(struct lexer *lx, int open, int close)
{
    size_t depth = 0;
    int quote = 0;
    do {
        int c = peek(lx, 0);
        skip(lx, c == '\\' && quote != '\'' ? 2 : 1);
        if (c == quote)
            quote = 0;
        else if (quote == 0 && (c == '"' || (c == '\'' && open == '(')))
            quote = c;
        else if (quote == 0)
            depth = depth + (c == open) - (c == close);
    } while (depth > 0 && lx->in.len > 0);
}

static void read_subshell(struct lexer *lx)
{
    struct check *check = lx->check;
    if (!check_enter(check)) {
        skip_brackets(lx, '(', ')');
        return;
    }
    struct folder folder = check->folder;
    skip(lx, 1);
    read_list(lx, true);
    check->folder = folder;
    check_leave(check);
}

static void read_backquotes(struct lexer *lx, struct buffer *out)
{
    struct buffer inner = {0};
    struct folder folder = lx->check->folder;
    for (skip(lx, 1); lx->in.len > 0 && !accept(lx, "`"); copy_byte(lx, &inner)) {
        if (peek(lx, 0) == '\\' && byte_in(peek(lx, 1), "`$\\"))
            skip(lx, 1);
    }
    check_shell(lx->check, buffer_view(&inner));
    lx->check->folder = folder;
    buffer_append_str(out, "$(");
    buffer_append(out, buffer_view(&inner));
    buffer_append_str(out, ")");
    check_release(lx->check, &inner);
}

static struct bytes variable_value(const struct check *check, struct bytes name)
{
    struct bytes value = bindings_get(&check->variables, name);
    if (value.len > 0)
        return value;
    return bytes_str(bytes_is(name, "HOME")  ? "~"
                     : bytes_is(name, "PWD") ? check->folder.path
                     : bytes_is(name, "IFS") ? " "
                                             : "");
}

/* What is not known stays as it was written. */
static void read_dollar(struct lexer *lx, struct buffer *out, bool quoted)
{
    struct bytes start = lx->in, name = {0};
    skip(lx, 1);
    if (accept(lx, "(pwd)")) {
        name = bytes_str("PWD");
    } else if (text_starts(lx->in, "((")) {
        skip_brackets(lx, '(', ')');
    } else if (peek(lx, 0) == '(') {
        read_subshell(lx);
    } else if (peek(lx, 0) == '{') {
        struct bytes inner = text_from(lx->in, 1);
        name = text_take_while(&inner, byte_is_name);
        if (!text_starts(inner, "}") && !text_starts(inner, ":?"))
            name.len = 0;
        skip_brackets(lx, '{', '}');
    } else {
        name = text_take_while(&lx->in, byte_is_name);
    }
    struct bytes value = variable_value(lx->check, name);
    if (value.len == 0 || !check_spend(lx->check, value.len)) {
        append_text(out, bytes_before(start, lx->in));
        return;
    }
    bool split = !quoted && !text_has(value, "$");
    for (size_t i = 0; i < value.len; i++) {
        if (split && byte_is_space(value.ptr[i]))
            words_end(out);
        else
            byte_append(out, value.ptr[i]);
    }
}

/* The inside of double quotes, or with `end` -1 of a here-document. */
static void read_expanding(struct lexer *lx, struct buffer *out, int end)
{
    for (int c; (c = peek(lx, 0)) >= 0 && c != end;) {
        if (c == '$') {
            read_dollar(lx, out, true);
        } else if (c == '`') {
            read_backquotes(lx, out);
        } else if (!accept(lx, "\\\n")) {
            if (c == '\\' && (byte_in(peek(lx, 1), "$`\\") || peek(lx, 1) == end))
                skip(lx, 1);
            copy_byte(lx, out);
        }
    }
    skip(lx, 1);
}

static void read_single_quotes(struct lexer *lx, struct buffer *out)
{
    while (lx->in.len > 0 && !accept(lx, "'"))
        copy_byte(lx, out);
}

static void read_ansi_quotes(struct lexer *lx, struct buffer *out)
{
    while (lx->in.len > 0 && !accept(lx, "'")) {
        int c = text_take_escaped(&lx->in);
        if (c > 0)
            byte_append(out, c);
    }
}

/* An array, a pattern such as !(x), or a syntax error. True if it was one of those. */
static bool read_attached_brackets(struct lexer *lx, struct buffer *out, struct bytes word)
{
    bool empty = peek(lx, 1) == ')';
    int last = byte_at(word, word.len - 1);
    if (word.len == 0 || word_in(word, KEYWORDS " for time") ||
        (empty && last != '=' && !text_has(text_until(word, 256), ".=")))
        return false;
    struct bytes start = lx->in;
    lx->check->saw_python |= byte_is_name(last);
    skip_brackets(lx, '(', ')');
    append_text(out, bytes_before(start, lx->in));
    return true;
}

/* Appends one word, or several if a variable splits, and returns it as it was written. */
static struct bytes read_word(struct lexer *lx, struct buffer *out)
{
    struct bytes start = lx->in;
    bool assignment = false;
    if (byte_in(peek(lx, 0), "'\"\\") && peek(lx, 1) == '~')
        buffer_append_str(out, "./"); /* Quoted, it is a name like any other. */
    for (int c; (c = peek(lx, 0)) >= 0;) {
        struct bytes here = lx->in;
        if (byte_in(c, "<>") && peek(lx, 1) == '(') {
            skip(lx, 1);
            read_subshell(lx);
            buffer_append_str(out, "$");
            append_text(out, text_from(bytes_before(here, lx->in), 1));
        } else if (c == '(' && read_attached_brackets(lx, out, bytes_before(start, here))) {
            continue;
        } else if (is_blank(c) || byte_in(c, "\n;&|<>()")) {
            break;
        } else if (accept(lx, "'")) {
            read_single_quotes(lx, out);
        } else if (accept(lx, "$'")) {
            read_ansi_quotes(lx, out);
        } else if (accept(lx, "\"")) {
            read_expanding(lx, out, '"');
        } else if (c == '$') {
            read_dollar(lx, out, assignment);
        } else if (c == '`') {
            read_backquotes(lx, out);
        } else if (!accept(lx, "\\\n") && !accept(lx, "\\\r\n")) {
            assignment |= c == '=';
            accept(lx, "\\");
            copy_byte(lx, out);
        }
    }
    words_end(out);
    return bytes_before(start, lx->in);
}

/* Takes the lines up to the delimiter from the text that follows the current line. */
static struct bytes take_document(struct lexer *lx, struct bytes delimiter, bool indented)
{
    struct bytes rest = lx->after_documents, line;
    if (rest.ptr == NULL) {
        rest = lx->in;
        while (bytes_take_line(&rest, &line) && byte_at(line, line.len - 1) == '\\')
            continue;
    }
    struct bytes start = rest, body = bytes_before(start, rest);
    while (bytes_take_line(&rest, &line)) {
        while (indented && bytes_skip_prefix(&line, "\t"))
            continue;
        line.len -= byte_at(line, line.len - 1) == '\r';
        if (bytes_equal(line, delimiter))
            break;
        body = bytes_before(start, rest);
    }
    lx->after_documents = rest;
    return body;
}

static void read_document(struct lexer *lx, struct buffer *input)
{
    struct buffer delimiter = {0};
    bool indented = accept(lx, "-");
    text_take_while(&lx->in, is_blank);
    bool quoted = text_has(read_word(lx, &delimiter), "'\"\\");
    struct bytes body = take_document(lx, words_first(buffer_view(&delimiter)), indented);
    check_release(lx->check, &delimiter);
    input->len = 0;
    if (quoted) {
        append_text(input, body);
    } else if (check_spend(lx->check, body.len) && check_enter(lx->check)) {
        read_expanding(&(struct lexer){.check = lx->check, .in = body}, input, -1);
        check_leave(lx->check);
    }
}

static bool at_redirect(const struct lexer *lx)
{
    size_t at = byte_is_digit(peek(lx, 0)) || text_starts(lx->in, "&>");
    return byte_in(peek(lx, at), "<>") && peek(lx, at + 1) != '(';
}

static void read_redirect(struct lexer *lx, struct shell_command *command)
{
    if (!byte_in(peek(lx, 0), "<>"))
        skip(lx, 1);
    bool here_string = accept(lx, "<<<");
    if (!here_string && accept(lx, "<<")) {
        read_document(lx, &command->input);
        return;
    }
    const char *op = here_string                           ? "<"
                     : accept(lx, ">>")                    ? ">>"
                     : accept(lx, "<>") || accept(lx, ">") ? ">"
                                                           : (skip(lx, 1), "<");
    bool duplicate = accept(lx, "&");
    accept(lx, "|");
    text_take_while(&lx->in, is_blank);
    struct buffer words = {0};
    read_word(lx, &words);
    struct bytes file = words_first(buffer_view(&words));
    if (here_string) {
        words_join(&command->input, buffer_view(&words));
    } else if (file.len > 0 && !(duplicate && byte_in(byte_at(file, 0), "0123456789-"))) {
        buffer_append_str(&command->redirects, op);
        words_end(&command->redirects);
        buffer_append(&command->redirects, file);
        words_end(&command->redirects);
    }
    check_release(lx->check, &words);
}

static void end_command(struct check *check, struct list *list)
{
    struct shell_command *command = &list->command;
    if (!list->in_case_pattern && command->words.len + command->redirects.len > 0)
        shell_add_command(check, &list->pipeline, command);
    check_release(check, &command->words);
    check_release(check, &command->redirects);
    check_release(check, &command->input);
}

static void end_pipeline(struct check *check, struct list *list)
{
    end_command(check, list);
    shell_end_pipeline(check, &list->pipeline, text_until(list->source, list->source_len),
                       list->blocks_before);
    list->source.len = 0;
    list->blocks_before = check->blocks;
}

static void read_part(struct lexer *lx, struct list *list)
{
    struct bytes start = lx->in;
    bool first = list->command.words.len == 0;
    if (at_redirect(lx)) {
        read_redirect(lx, &list->command);
    } else {
        struct bytes word = read_word(lx, &list->command.words);
        if (first && word_in(word, "case esac"))
            list->in_case_pattern = bytes_is(word, "case");
        bool opens_function = bytes_is(word, "{") &&
                              bytes_is(words_first(buffer_view(&list->command.words)), "function");
        if (opens_function || (first && word_in(word, KEYWORDS))) {
            list->command.words.len = 0;
            list->source.len = opens_function ? 0 : list->source.len;
            return;
        }
    }
    if (list->source.len == 0)
        list->source = start;
    list->source_len = bytes_before(list->source, lx->in).len;
}

static void read_line_end(struct lexer *lx, struct list *list)
{
    skip(lx, 1);
    if (lx->after_documents.ptr != NULL && lx->after_documents.len < lx->in.len)
        lx->in = lx->after_documents;
    lx->after_documents = bytes_of(NULL, 0);
    /* A line that ends in '|' goes on. */
    if (list->command.words.len + list->command.redirects.len > 0)
        end_pipeline(lx->check, list);
}

static void read_open_bracket(struct lexer *lx, struct list *list)
{
    struct buffer *words = &list->command.words;
    if (list->in_case_pattern) {
        skip(lx, 1);
    } else if (words->len > 0 && accept(lx, "()")) {
        /* A function's name leads the first pipeline of its body, which shows a fork bomb. */
        words->len--;
        buffer_append_str(words, "()");
        words_end(words);
        end_command(lx->check, list);
    } else if (text_starts(lx->in, "((")) {
        skip_brackets(lx, '(', ')');
    } else {
        read_subshell(lx);
    }
}

static void read_list(struct lexer *lx, bool nested)
{
    struct check *check = lx->check;
    struct list list = {.blocks_before = check->blocks};
    for (int c; (c = peek(lx, 0)) >= 0 && check_spend(check, 1);) {
        if (is_blank(c) || text_starts(lx->in, "\\\n")) {
            skip(lx, c == '\\' ? 2 : 1);
        } else if (c == '#') {
            text_take_while(&lx->in, is_not_line_end);
        } else if (c == '\n') {
            read_line_end(lx, &list);
        } else if (c == '(') {
            read_open_bracket(lx, &list);
        } else if (accept(lx, ")")) {
            if (nested && !list.in_case_pattern)
                break;
            end_pipeline(check, &list);
            list.in_case_pattern = false;
        } else if (accept(lx, ";;")) {
            end_pipeline(check, &list);
            list.in_case_pattern = true;
        } else if (accept(lx, "||") || accept(lx, ";") || (!at_redirect(lx) && accept(lx, "&"))) {
            end_pipeline(check, &list);
        } else if (accept(lx, "|&") || accept(lx, "|")) {
            end_command(check, &list);
        } else {
            read_part(lx, &list);
        }
    }
    end_pipeline(check, &list);
}

void check_shell(struct check *check, struct bytes script)
{
    if (check_spend(check, script.len) && check_enter(check)) {
        read_list(&(struct lexer){.check = check, .in = script}, false);
        check_leave(check);
    }
}
