#include "cli/parse.h"

#include "base/buf.h"
#include "base/date.h"
#include "base/digits.h"
#include "base/suggestion.h"
#include "cli/flags.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* ---- Values ---- */

static bool is_in_range(const struct flag *flag, double value) {
    return (flag->excludes_least ? value > flag->least : value >= flag->least) &&
           (flag->most == 0 || value <= flag->most);
}

static isotile_status parse_count(const struct flag *flag, const char *text, uint64_t *value,
                                  isotile_error *err) {
    if (digits_parse(text, UINT64_MAX, value) && is_in_range(flag, (double)*value))
        return ISOTILE_OK;
    char most[24] = "2^64 - 1";
    if (flag->most != 0)
        snprintf(most, sizeof most, "%.0f", flag->most);
    return error_set(err, ISOTILE_ERR_INVALID,
                     "--%s takes a whole number from %.0f to %s, not \"%s\"", flag->name,
                     flag->least, most, text);
}

static isotile_status parse_real(const struct flag *flag, const char *text, float *value,
                                 isotile_error *err) {
    char *end;
    *value = (float)strtod(text, &end); /* through a double, as a number in JSON or Python goes */
    bool is_decimal = *text && !text[strspn(text, "0123456789+-.eE")] && !*end;
    struct flag rounded = *flag; /* or 0.01 would be less than 0.01 */
    rounded.least = (float)flag->least;
    if (is_decimal && isfinite(*value) && is_in_range(&rounded, *value))
        return ISOTILE_OK;
    char most[40] = "";
    if (flag->most != 0)
        snprintf(most, sizeof most, " and at most %.10g", flag->most);
    return error_set(err, ISOTILE_ERR_INVALID, "--%s takes a number %s %g%s, not \"%s\"",
                     flag->name, flag->excludes_least ? "above" : "of at least", flag->least, most,
                     text);
}

/* K, M, G and T, with or without iB, are powers of 1024. With B alone they are powers of 1000. */
static isotile_status parse_bytes(const struct flag *flag, const char *text, uint64_t *value,
                                  isotile_error *err) {
    static const char prefixes[] = "KMGT";
    char *unit;
    double size = strtod(text, &unit);
    bool is_decimal = unit == text + strspn(text, "0123456789.");
    const char *prefix = *unit ? strchr(prefixes, toupper((uint8_t)*unit)) : NULL;
    if (prefix) {
        unit++;
        size *= pow(strcasecmp(unit, "B") == 0 ? 1000 : 1024, (double)(prefix - prefixes + 1));
        unit += strcasecmp(unit, "iB") == 0;
    }
    if (!is_decimal || (*unit && strcasecmp(unit, "B") != 0) || size < 1 || size >= 0x1p63)
        return error_set(err, ISOTILE_ERR_INVALID,
                         "--%s takes a size such as 512M or 2G, not \"%s\"", flag->name, text);
    *value = (uint64_t)size;
    return ISOTILE_OK;
}

static isotile_status parse_choice(const struct flag *flag, const char *text, const char **value,
                                   isotile_error *err) {
    char offer[128] = "";
    for (const char *const *choice = flag->choices; *choice; choice++) {
        *value = *choice;
        if (strcasecmp(text, *choice) == 0)
            return ISOTILE_OK;
        size_t length = strlen(offer);
        const char *separator = choice[1] ? ", " : " or ";
        snprintf(offer + length, sizeof offer - length, "%s%s", length ? separator : "", *choice);
    }
    return error_set(err, ISOTILE_ERR_INVALID, "--%s takes %s, not \"%s\"", flag->name, offer,
                     text);
}

static isotile_status add_to_list(const struct flag *flag, const char *text, struct text_list *list,
                                  isotile_error *err) {
    if (!*text)
        return error_set(err, ISOTILE_ERR_INVALID, "--%s takes text that is not empty", flag->name);
    if (!ARRAY_RESERVE(list->items, list->capacity, list->n_items + 1))
        return error_no_memory(err);
    list->items[list->n_items++] = text;
    return ISOTILE_OK;
}

static isotile_status store(const struct flag *flag, const char *text, struct options *options,
                            isotile_error *err) {
    void *field = (char *)options + flag->offset;
    options->given[flag - flags] = true;
    uint64_t count;
    switch (flag->kind) {
    case FLAG_SWITCH:
        *(bool *)field = true;
        break;
    case FLAG_TEXT:
        *(const char **)field = text;
        break;
    case FLAG_INT32:
        TRY(parse_count(flag, text, &count, err));
        *(int32_t *)field = (int32_t)count;
        break;
    case FLAG_CHOICE:
        return parse_choice(flag, text, field, err);
    case FLAG_LIST:
        return add_to_list(flag, text, field, err);
    case FLAG_COUNT:
        return parse_count(flag, text, field, err);
    case FLAG_BYTES:
        return parse_bytes(flag, text, field, err);
    case FLAG_REAL:
        return parse_real(flag, text, field, err);
    }
    return ISOTILE_OK;
}

/* ---- Arguments ---- */

static bool is_called(const struct flag *flag, const char *name, size_t n_bytes) {
    return strncmp(flag->name, name, n_bytes) == 0 && !flag->name[n_bytes];
}

static const struct flag *find_flag(unsigned groups, const char *name, size_t n_bytes) {
    for (const struct flag *flag = flags; flag < flags + n_flags; flag++) {
        if ((flag->group & groups) && is_called(flag, name, n_bytes))
            return flag;
    }
    return NULL;
}

static const struct flag *find_letter(unsigned groups, char letter) {
    for (const struct flag *flag = flags; flag < flags + n_flags; flag++) {
        if ((flag->group & groups) && flag->letter == letter)
            return flag;
    }
    return NULL;
}

static isotile_status unknown_flag(const struct command *command, const char *argument,
                                   isotile_error *err) {
    int length = (int)strcspn(argument, "=");
    const char *name = argument + strspn(argument, "-");
    struct suggestion suggestion = {name, strcspn(name, "=")};
    for (const struct flag *flag = flags; flag < flags + n_flags; flag++) {
        if (flag->group & command->groups)
            suggestion_offer(&suggestion, flag->name);
    }
    if (suggestion.best)
        return error_set(err, ISOTILE_ERR_INVALID, "%s has no flag %.*s; did you mean --%s%s%s?",
                         command->name, length, argument, suggestion.best,
                         suggestion.rival ? " or --" : "",
                         suggestion.rival ? suggestion.rival : "");
    return error_set(err, ISOTILE_ERR_INVALID, "%s has no flag %.*s%s", command->name, length,
                     argument,
                     strchr(argument, ' ') ? "; put -- before text that begins with a dash" : "");
}

/* Takes one flag, and the next argument too if that is its value. */
static isotile_status parse_flag(const struct command *command, char ***arguments,
                                 struct options *options, isotile_error *err) {
    const char *argument = **arguments;
    bool is_long = argument[1] == '-';
    const char *rest = argument + (is_long ? strcspn(argument, "=") : 2);
    const struct flag *flag =
        is_long ? find_flag(command->groups, argument + 2, (size_t)(rest - argument) - 2)
                : find_letter(command->groups, argument[1]);
    /* -temp is a long flag that lacks a dash, and not -t with the value "emp". */
    if (!flag || (!is_long && isalpha((uint8_t)*rest)))
        return unknown_flag(command, argument, err);
    if (flag->kind == FLAG_SWITCH && *rest)
        return error_set(err, ISOTILE_ERR_INVALID, "--%s takes no value", flag->name);
    if (flag->kind == FLAG_SWITCH || *rest)
        return store(flag, rest + (*rest == '='), options, err);
    const char *value = *++*arguments;
    if (!value)
        return error_set(err, ISOTILE_ERR_INVALID, "--%s needs a value", flag->name);
    return store(flag, value, options, err);
}

/* A prompt such as "-5 + 3 =" or "- milk" is no flag. */
static bool looks_like_flag(const char *argument) {
    return argument[0] == '-' && isalpha((uint8_t)argument[argument[1] == '-' ? 2 : 1]);
}

static isotile_status add_operand(const struct command *command, const char *argument,
                                  struct options *options, isotile_error *err) {
    if (!command->operands[0])
        return error_set(err, ISOTILE_ERR_INVALID, "%s takes only flags, and \"%s\" is none",
                         command->name, argument);
    if (str_ends_with(command->operands, "...")) {
        struct text_list *list = &options->models;
        if (!ARRAY_RESERVE(list->items, list->capacity, list->n_items + 1))
            return error_no_memory(err);
        list->items[list->n_items++] = argument;
        options->model = list->items[0];
        return ISOTILE_OK;
    }
    bool takes_two = strchr(command->operands, ' ');
    if (options->model && (options->operand || !takes_two))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s takes %s, so \"%s\" is one argument too many%s", command->name,
                         command->operands, argument,
                         takes_two ? "; put quotes around text that has spaces" : "");
    *(options->model ? &options->operand : &options->model) = argument;
    return ISOTILE_OK;
}

static isotile_status check_operands(const struct command *command, const struct options *options,
                                     isotile_error *err) {
    const char *second = strchr(command->operands, ' ');
    if (!command->operands[0])
        return ISOTILE_OK;
    if (!options->model && !strstr(command->operands, "MODEL"))
        return error_set(err, ISOTILE_ERR_INVALID, "%s needs a %s", command->name,
                         command->operands);
    if (!options->model && command->operands[0] != '[')
        return error_set(err, ISOTILE_ERR_INVALID, "%s needs a MODEL, such as " EXAMPLE_MODEL,
                         command->name);
    if (!options->operand && second && second[1] != '[')
        return error_set(err, ISOTILE_ERR_INVALID, "%s needs a %s after the MODEL", command->name,
                         second + 1);
    return ISOTILE_OK;
}

static isotile_status check_pairs(const struct command *command, const struct options *options,
                                  isotile_error *err) {
    for (const struct flag *flag = flags; flag < flags + n_flags; flag++) {
        if (!flag_is_given(options, flag))
            continue;
        const char *needs = flag->needs ? flag->needs : "";
        const char *excludes = flag->excludes ? flag->excludes : "";
        const struct flag *other = find_flag(command->groups, needs, strlen(needs));
        if (other && !flag_is_given(options, other))
            return error_set(err, ISOTILE_ERR_INVALID, "--%s needs --%s", flag->name, needs);
        other = find_flag(command->groups, excludes, strlen(excludes));
        if (other && flag_is_given(options, other))
            return error_set(err, ISOTILE_ERR_INVALID, "--%s does not go with --%s", flag->name,
                             excludes);
    }
    return ISOTILE_OK;
}

isotile_status options_parse(const struct command *command, char **arguments,
                             struct options *options, isotile_error *err) {
    *options = (struct options){
        .engine = {.size = sizeof options->engine},
        .round = {.size = sizeof options->round, .n_streams = 1, .n_prefill = 512, .n_decode = 64},
        .n_repeats = 3,
        .host = "127.0.0.1",
        .port = 8000,
        .max_queue = 2048,
        .max_body_bytes = 32 << 20,
        .idle_seconds = 75,
        .drain_seconds = 25,
        .unload_seconds = -1,
        .policy = "cache-aware",
        .prefill_threshold = 256,
        .max_attempts = 3,
        .cache_weight = 8,
        .health_seconds = 1,
        .stall_seconds = 120,
        .prefill_seconds = 120,
        .resume_seconds = 10,
        .max_tensor_bytes = 1 << 30,
    };
    for (bool takes_flags = true; *arguments && !options->help; arguments++) {
        if (takes_flags && strcmp(*arguments, "--") == 0)
            takes_flags = false;
        else if (takes_flags && looks_like_flag(*arguments))
            TRY(parse_flag(command, &arguments, options, err));
        else
            TRY(add_operand(command, *arguments, options, err));
    }
    if (options->help)
        return ISOTILE_OK;
    TRY(check_operands(command, options, err));
    TRY(check_pairs(command, options, err));
    options->engine.kv_store_timeout_seconds = options->store_timeout_seconds;
    if (options->date)
        TRY(date_now(options->date, &(struct tm){0}, err));
    return command->check ? command->check(options, err) : ISOTILE_OK;
}

void options_free(struct options *options) {
    free(options->models.items);
    for (const struct flag *flag = flags; flag < flags + n_flags; flag++)
        if (flag->kind == FLAG_LIST)
            free(((struct text_list *)((char *)options + flag->offset))->items);
}
