#include "command/flags.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/unicode.h"

static const char *long_name(const mlpc_flag *flag) {
    const char *name = strstr(flag->names, "--");
    return name != NULL ? name : flag->argument;
}

/* Finds the flag that `argument` names, and the value attached to it by "=" or, after a letter,
 * directly. */
static const mlpc_flag *find_flag(const mlpc_flag *flags, size_t count, const char *argument,
                                  const char **attached) {
    const bool is_long = argument[1] == '-';
    const size_t length = is_long ? strcspn(argument, "=") : 2;
    *attached = argument[length] == '\0' ? NULL : argument + length + is_long;
    for (const mlpc_flag *flag = flags; flag < flags + count; flag++) {
        const char *name = is_long ? long_name(flag) : flag->names;
        if (strncmp(name, argument, length) == 0 && name[length] == (is_long ? '\0' : ',')) {
            return flag;
        }
    }
    return NULL;
}

const mlpc_flag *mlpc_flags_find(const mlpc_flag *flags, size_t count, const char *name) {
    const char *attached;
    const mlpc_flag *flag = find_flag(flags, count, name, &attached);
    return attached == NULL ? flag : NULL;
}

static mlpc_status set_number(const mlpc_flag *flag, const char *text, mlpc_error *error) {
    const bool whole = flag->type == MLPC_FLAG_WHOLE;
    char *end;
    const double number = strtod(text, &end);
    /* A double would take 2^53 + 1 for 2^53. */
    const bool is_whole = number == floor(number) && strtoll(text, NULL, 10) <= 1LL << 53;
    MLPC_FAIL_IF(end == text || *end != '\0' || (whole && !is_whole) ||
                     !(number >= flag->range.minimum && number <= flag->range.maximum),
                 error, MLPC_ERROR_USAGE, "%s %s: give a %snumber from %.16g to %.16g",
                 long_name(flag), text, whole ? "whole " : "", flag->range.minimum,
                 flag->range.maximum);
    if (whole) {
        *(size_t *)flag->value = (size_t)number;
    } else {
        *(double *)flag->value = number;
    }
    return MLPC_OK;
}

static mlpc_status set_choice(const mlpc_flag *flag, const char *text, mlpc_error *error) {
    const char *choice = flag->argument;
    for (int index = 0; *choice != '\0'; index++) {
        const size_t length = strcspn(choice, "|");
        if (strncmp(choice, text, length) == 0 && text[length] == '\0') {
            *(int *)flag->value = index;
            return MLPC_OK;
        }
        choice += length + (choice[length] == '|');
    }
    return mlpc_fail(error, MLPC_ERROR_USAGE, "%s %s: give one of %s", long_name(flag), text,
                     flag->argument);
}

static bool is_utf8(const char *text) {
    return text[mlpc_utf8_size(text, strlen(text))] == '\0';
}

static mlpc_status add_text(mlpc_pool *pool, mlpc_names *names, char **rest, const char *text,
                            mlpc_error *error) {
    if (names->items == NULL) {
        size_t most = 1;
        while (rest[most - 1] != NULL) {
            most++;
        }
        names->items = MLPC_NEW(pool, const char *, most);
        MLPC_TRY(mlpc_pool_check(pool, error));
    }
    names->items[names->count++] = text;
    return MLPC_OK;
}

static mlpc_status check_value(const mlpc_flag *flag, const char *text, mlpc_error *error) {
    MLPC_FAIL_IF(text == NULL || (text[0] == '\0' && flag->type != MLPC_FLAG_PROSE), error,
                 MLPC_ERROR_USAGE, "%s needs a value: %s", long_name(flag), flag->help);
    return MLPC_OK;
}

mlpc_status mlpc_flag_set(const mlpc_flag *flag, const char *text, mlpc_error *error) {
    MLPC_TRY(check_value(flag, text, error));
    switch (flag->type) {
    case MLPC_FLAG_WHOLE:
    case MLPC_FLAG_NUMBER:
        return set_number(flag, text, error);
    case MLPC_FLAG_CHOICE:
        return set_choice(flag, text, error);

    case MLPC_FLAG_BYTES:
        MLPC_FAIL_IF(!mlpc_size_parse(text, flag->value), error, MLPC_ERROR_USAGE,
                     "%s %s: give a size such as 32MiB; a bare number counts GiB", long_name(flag),
                     text);
        return MLPC_OK;
    default:
        MLPC_FAIL_IF(flag->type == MLPC_FLAG_PROSE && !is_utf8(text), error, MLPC_ERROR_USAGE,
                     "%s is not UTF-8; set the terminal to UTF-8", long_name(flag));
        *(const char **)flag->value = text;
        return MLPC_OK;
    }
}

static mlpc_status set_positional(mlpc_pool *pool, const mlpc_flag *flags, size_t count,
                                  const char *text, char **rest, mlpc_error *error) {
    for (const mlpc_flag *flag = flags; flag < flags + count && text[0] != '\0'; flag++) {
        if (flag->names[0] == '\0' && flag->type == MLPC_FLAG_TEXTS) {
            return add_text(pool, flag->value, rest, text, error);
        }
        if (flag->names[0] == '\0' && *(const char **)flag->value == NULL) {
            *(const char **)flag->value = text;
            return MLPC_OK;
        }
    }
    return mlpc_fail(error, MLPC_ERROR_USAGE,
                     "unexpected argument \"%s\"; quote text that has spaces, and see --help",
                     text);
}

mlpc_status mlpc_flags_parse(mlpc_pool *pool, const mlpc_flag *flags, size_t count,
                             char **arguments, bool *given, mlpc_error *error) {
    bool flags_ended = false;
    while (*arguments != NULL) {
        const char *argument = *arguments++;
        if (flags_ended || argument[0] != '-' || argument[1] == '\0') {
            MLPC_TRY(set_positional(pool, flags, count, argument, arguments, error));
            continue;
        }
        if (strcmp(argument, "--") == 0) {
            flags_ended = true;
            continue;
        }
        const char *value;
        const mlpc_flag *flag = find_flag(flags, count, argument, &value);
        MLPC_FAIL_IF(flag == NULL, error, MLPC_ERROR_USAGE, "unknown flag %s; see --help",
                     argument);
        if (given != NULL) {
            given[flag - flags] = true;
        }
        if (flag->type == MLPC_FLAG_SWITCH) {
            MLPC_FAIL_IF(value != NULL, error, MLPC_ERROR_USAGE, "%s takes no value",
                         long_name(flag));
            *(bool *)flag->value = true;
            continue;
        }
        if (value == NULL && *arguments != NULL) {
            value = *arguments++;
        }
        MLPC_TRY(check_value(flag, value, error));
        MLPC_TRY(flag->read != NULL ? flag->read(pool, value, &value, error) : MLPC_OK);
        MLPC_TRY(flag->type == MLPC_FLAG_TEXTS
                     ? add_text(pool, flag->value, arguments, value, error)
                     : mlpc_flag_set(flag, value, error));
    }
    return MLPC_OK;
}

void mlpc_flags_describe(const mlpc_flag *flags, size_t count, mlpc_buffer *text) {
    for (const mlpc_flag *flag = flags; flag < flags + count; flag++) {
        char spelling[64];
        snprintf(spelling, sizeof spelling, "%s%s%s", flag->names,
                 flag->names[0] != '\0' ? " " : "", flag->argument != NULL ? flag->argument : "");
        mlpc_buffer_format(text, "  %-25s %s\n", spelling, flag->help);
    }
}
