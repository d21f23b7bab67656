#include "rules/fold.h"

#include "core/text.h"
#include "rules/words.h"

#define MIN_BASE64_BYTES 16
#define MIN_WRAPPED_LINE_BYTES 60
#define BASE64_LAYERS 3

#define DROP 0
#define KEEP (-1)

/* Each range maps onto its letters in order; '?' keeps a character, and "" drops them all. */
static const struct range {
    uint32_t first;
    uint32_t last;
    const char *letters; /* Repeats if it is shorter than the range. */
} ranges[] = {
    {0x80, 0x9f, ""},
    {0xa0, 0xa0, " "},
    {0xad, 0xad, ""},
    {0xc0, 0xff, "AAAAAA?CEEEEIIII?NOOOOO?OUUUUY??aaaaaa?ceeeeiiii?nooooo?ouuuuy?y"},
    {0x131, 0x131, "i"},
    {0x251, 0x251, "a"},
    {0x261, 0x261, "g"},
    {0x300, 0x36f, ""},                        /* Combining marks. */
    {0x391, 0x3a7, "AB??EZH?IK?MN?O?P??TY?X"}, /* Greek. */
    {0x3b1, 0x3c7, "a???e???ik???vo?p??tu?x"},
    {0x405, 0x408, "SI?J"}, /* Cyrillic. */
    {0x410, 0x425, "A?B??E????K?MHO?PCTY?X"},
    {0x430, 0x445, "a????e????k???o?pc?y?x"},
    {0x455, 0x458, "si?j"},
    {0x4bb, 0x4bb, "h"},
    {0x4cf, 0x4cf, "l"},
    {0x501, 0x501, "d"},
    {0x51b, 0x51d, "q?w"},
    {0x61c, 0x61c, ""},
    {0x115f, 0x1160, ""},
    {0x180b, 0x180f, ""},
    {0x2000, 0x200a, " "},
    {0x200b, 0x200f, ""},
    {0x2010, 0x2015, "-"},
    {0x2018, 0x201f, "''''\"\"\"\""},
    {0x2024, 0x2024, "."},
    {0x2028, 0x2029, "\n"},
    {0x202a, 0x202e, ""},
    {0x202f, 0x202f, " "},
    {0x205f, 0x205f, " "},
    {0x2060, 0x206f, ""},
    {0x24b6, 0x24e9, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"}, /* Circled. */
    {0x2800, 0x2800, " "},
    {0x3000, 0x3000, " "},
    {0x3164, 0x3164, " "},
    {0xfe00, 0xfe0f, ""},
    {0xfeff, 0xfeff, ""},
    {0xfff9, 0xfffb, ""},
    {0x1d400, 0x1d6a3,
     "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"}, /* Bold, italic... */
    {0x1d7ce, 0x1d7ff, "0123456789"},
    {0xe0000, 0xe001f, ""},
    {0xe007f, 0xe01ef, ""},
};

static int fold_character(uint32_t c)
{
    if (c < 0x80)
        return byte_is_space((int)c) || (c >= ' ' && c < 0x7f) ? (int)c : DROP;
    if (c >= 0xff01 && c <= 0xff5e) /* Full width. */
        return (int)(c - 0xfee0);
    if (c >= 0xe0020 && c <= 0xe007e) /* Tags, which no screen shows. */
        return (int)(c - 0xe0000);
    for (size_t i = 0; i < COUNT_OF(ranges) && c >= ranges[i].first; i++) {
        if (c > ranges[i].last)
            continue;
        struct bytes letters = bytes_str(ranges[i].letters);
        int letter = letters.len == 0 ? DROP : letters.ptr[(c - ranges[i].first) % letters.len];
        return letter == '?' ? KEEP : letter;
    }
    return KEEP;
}

static bool is_colour_parameter(int c)
{
    return byte_is_digit(c) || c == ';';
}

static void append_space(struct buffer *out, int c)
{
    int last = byte_at(buffer_view(out), out->len - 1);
    if (last != ' ' && last != '\n')
        byte_append(out, c == '\n' ? '\n' : ' ');
    else if (c == '\n')
        out->ptr[out->len - 1] = '\n';
}

static void fold_characters(struct buffer *out, struct bytes in)
{
    bool in_tags = false;
    while (in.len > 0) {
        struct bytes start = in;
        uint32_t c = in.ptr[0];
        if (c == 0x1b && bytes_skip_prefix(&in, "\x1b[")) {
            text_take_while(&in, is_colour_parameter);
            in = text_from(in, 1);
            continue;
        }
        if (c == '\\' && bytes_skip_prefix(&in, "\\n")) {
            c = '\n';
        } else if (c < 0x80 || !utf8_take(&in, &c)) {
            in = text_from(in, 1);
            c = c < 0x80 ? c : 0;
        }
        int folded = fold_character(c);
        if (folded != DROP && in_tags != (c >= 0xe0000)) { /* Hidden text is a line of its own. */
            in_tags = !in_tags;
            append_space(out, '\n');
        }
        if (folded == KEEP)
            buffer_append(out, bytes_before(start, in));
        else if (byte_is_space(folded))
            append_space(out, folded);
        else if (folded != DROP)
            byte_append(out, folded);
    }
}

static bool is_base64(int c)
{
    return byte_is_alnum(c) || c == '+' || c == '/' || c == '-' || c == '_';
}

static bool is_not_base64(int c)
{
    return !is_base64(c);
}

void fold_base64(struct buffer *out, struct bytes encoded)
{
    struct buffer plain = {0};
    for (size_t i = 0; i < encoded.len; i++) {
        int c = encoded.ptr[i];
        if (is_base64(c))
            byte_append(&plain, c == '-' ? '+' : c == '_' ? '/' : c);
    }
    /* Pad with 'A' to a whole group: the decoder refuses a partial one whose spare bits are not
     * zero. */
    size_t size = plain.len * 3 / 4, len;
    buffer_append(&plain, bytes_of("AAA", (4 - plain.len % 4) % 4));
    uint8_t *at = buffer_reserve(out, plain.len);
    if (at != NULL && !plain.failed && base64_decode(buffer_view(&plain), at, plain.len, &len))
        out->len += size;
    out->failed |= plain.failed;
    buffer_free(&plain);
}

/* Takes the next run of base64, with the lines onto which it is wrapped. */
static struct bytes take_base64(struct bytes *in)
{
    text_take_while(in, is_not_base64);
    struct bytes start = *in, line = text_take_while(in, is_base64);
    while (line.len >= MIN_WRAPPED_LINE_BYTES && line.len % 4 == 0 && bytes_skip_prefix(in, "\n"))
        line = text_take_while(in, is_base64);
    return bytes_before(start, *in);
}

/* Whether the decoded bytes start like text. The end is not checked: an ordinary word after the
 * base64 may have been decoded with it. */
static bool is_text(struct bytes decoded)
{
    struct bytes start = utf8_cut(decoded, 48);
    for (size_t i = 0; i < start.len; i++) {
        if (start.ptr[i] < ' ' && !byte_is_space(start.ptr[i]))
            return false;
    }
    return utf8_valid(start);
}

static void decode_all(struct buffer *out, struct bytes text)
{
    while (text.len > 0) {
        struct bytes run = take_base64(&text);
        size_t start = out->len;
        if (run.len < MIN_BASE64_BYTES)
            continue;
        byte_append(out, '\n');
        fold_base64(out, run);
        if (!is_text(text_from(buffer_view(out), start)))
            out->len = start;
    }
}

void fold_text(struct buffer *out, struct bytes text)
{
    struct buffer decoded = {0};
    for (unsigned layer = 0; text.len > 0; layer++) {
        size_t start = out->len;
        fold_characters(out, text);
        decoded.len = 0;
        if (layer < BASE64_LAYERS)
            decode_all(&decoded, text_from(buffer_view(out), start));
        text = buffer_view(&decoded);
    }
    out->failed |= decoded.failed;
    buffer_free(&decoded);
}
