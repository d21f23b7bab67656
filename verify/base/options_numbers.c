/* The options of options.h whose values are numbers. */
#include "base/options.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool parse_thousandths(struct bytes in, uint64_t *out)
{
    uint64_t value = 0;
    int decimals = -1;
    size_t digits = 0;
    for (size_t i = 0; i < in.len; i++) {
        if (in.ptr[i] == '.' && decimals < 0) {
            decimals = 0;
            continue;
        }
        if (!isdigit(in.ptr[i]) || decimals == 3 || ++digits > 15)
            return false;
        value = value * 10 + (uint64_t)(in.ptr[i] - '0');
        decimals += decimals >= 0;
    }
    for (int i = decimals < 0 ? 0 : decimals; i < 3; i++)
        value *= 10;
    *out = value;
    return digits > 0;
}

static bool drop_last(struct bytes *in, char letter)
{
    if (in->len == 0 || tolower(in->ptr[in->len - 1]) != letter)
        return false;
    in->len--;
    return true;
}

/* "512m", "512MB", "512MiB" and "0.5g" are all the same. */
bool parse_size(struct bytes in, uint64_t *out)
{
    static const char units[] = "kmgt";
    uint64_t thousandths, scaled;
    bool binary = drop_last(&in, 'b') && drop_last(&in, 'i');
    for (unsigned i = 0; units[i] != '\0'; i++) {
        if (!drop_last(&in, units[i]))
            continue;
        if (!parse_thousandths(in, &thousandths) ||
            __builtin_mul_overflow(thousandths, (uint64_t)1024 << (10 * i), &scaled))
            return false;
        *out = scaled / 1000;
        return true;
    }
    return !binary && bytes_to_u64(in, out);
}

struct number_form {
    bool (*parse)(struct bytes in, uint64_t *out);
    const char *description;
    uint64_t scale;
};

static enum status read_number(const struct options *options, const char *name,
                               struct option_range range, struct number_form form, uint64_t *out,
                               struct error *err)
{
    const char *text = options_get(options, name);
    uint64_t value;
    if (text == NULL)
        return ST_OK;
    if (!form.parse(bytes_str(text), &value))
        error_format(err, ST_USAGE, "\"%s\" is not %s", text, form.description);
    else if (value < range.min || value > range.max)
        error_format(err, ST_USAGE, "%s is %s %.15g", text,
                     value < range.min ? "below the least value," : "above the greatest value,",
                     (double)(value < range.min ? range.min : range.max) / (double)form.scale);
    else {
        *out = value;
        return ST_OK;
    }
    if (options_source(options, name) == OPTION_FROM_PROJECT) {
        error_prefix(err, "%s", name);
        return options_blame(options, name, 0, err);
    }
    if (options_given(options, name))
        return error_wrap(err, "--%s", name);
    return error_wrap(err, "%s (--%s)", option_variable_name(name).text, name);
}

enum status options_number(const struct options *options, const char *name,
                           struct option_range range, uint64_t *out, struct error *err)
{
    struct number_form form = {bytes_to_u64, "a whole number", 1};
    return read_number(options, name, range, form, out, err);
}

enum status options_size(const struct options *options, const char *name, struct option_range range,
                         uint64_t *out, struct error *err)
{
    struct number_form form = {parse_size, "a size such as 65536, 512m or 2g", 1};
    return read_number(options, name, range, form, out, err);
}

enum status options_thousandths(const struct options *options, const char *name,
                                struct option_range range, uint64_t *out, struct error *err)
{
    struct number_form form = {parse_thousandths, "a number such as 2 or 0.5", 1000};
    return read_number(options, name, range, form, out, err);
}
