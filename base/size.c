#include "base/size.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/error.h"

bool mlpc_size_parse(const char *text, size_t *bytes) {
    static const struct {
        const char *suffix;
        double bytes;
    } units[] = {
        {"", 0x1p30},  {"B", 1},        {"K", 0x1p10},   {"KiB", 0x1p10}, {"KB", 1e3},
        {"M", 0x1p20}, {"MiB", 0x1p20}, {"MB", 1e6},     {"G", 0x1p30},   {"GiB", 0x1p30},
        {"GB", 1e9},   {"T", 0x1p40},   {"TiB", 0x1p40}, {"TB", 1e12},
    };
    if (!isdigit((unsigned char)text[0]) && text[0] != '.') {
        return false;
    }
    char *suffix;
    const double count = strtod(text, &suffix);
    while (*suffix == ' ') {
        suffix++;
    }
    for (size_t unit = 0; unit < MLPC_COUNT(units); unit++) {
        const double total = count * units[unit].bytes;
        if (strcasecmp(suffix, units[unit].suffix) == 0 && total >= 1 && total <= 0x1p52) {
            *bytes = (size_t)total;
            return true;
        }
    }
    return false;
}

mlpc_size_text mlpc_size_format(size_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double count = (double)bytes;
    size_t unit = 0;
    while (count >= 1024 && unit + 1 < MLPC_COUNT(units)) {
        count /= 1024;
        unit++;
    }
    mlpc_size_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, count, units[unit]);
    return result;
}
