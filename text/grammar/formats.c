/* JSON Schema's formats of strings. Each pattern has the usual texts of its format, and no others.
 */
#include <string.h>

#include "text/grammar/json_parts.h"

// clang-format off
#define DATE "([12]\\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)" \
             "|([12]\\d(0[48]|[2468][048]|[13579][26])|2000)-02-29)"
#define CLOCK "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" CLOCK ")"
#define LABEL "[a-zA-Z0-9]([a-zA-Z0-9-]{0,46}[a-zA-Z0-9])?"
#define HOST LABEL "(\\." LABEL "){0,4}"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define HEX "[0-9a-fA-F]"
#define GROUP HEX "{1,4}"
#define SPAN(unit) "\\d{1,6}" unit
#define HOURS "T(" SPAN("H") "(" SPAN("M") "(" SPAN("S") ")?)?|" SPAN("M") "(" SPAN("S") ")?|" SPAN("S") ")"
#define DAYS "(" SPAN("Y") "(" SPAN("M") "(" SPAN("D") ")?)?|" SPAN("M") "(" SPAN("D") ")?|" SPAN("D") ")"
#define PATH_LETTER "([\\w.~!$&'()*+,;=:@/?-]|%" HEX "{2})"

static const mlpc_string_format FORMATS[] = {
    {"date", 10, 10, DATE},
    {"time", 9, 24, TIME},
    {"date-time", 20, 35, DATE "T" TIME},
    {"duration", 3, 44, "P(" DAYS "(" HOURS ")?|" HOURS "|" SPAN("W") ")"},
    {"email", 5, 254, "[\\w+'-]{1,28}(\\.[\\w+'-]{1,14}){0,2}@" LABEL "(\\." LABEL "){1,3}"},
    {"hostname", 1, 244, HOST},
    {"ipv4", 7, 15, OCTET "(\\." OCTET "){3}"},
    {"ipv6", 2, 39, GROUP "(:" GROUP "){7}|(" GROUP "(:" GROUP "){0,3})?::(" GROUP "(:" GROUP "){0,2})?"},
    {"uri", 5, 1951, "[a-z][a-z0-9+.-]{0,15}://" HOST "(:\\d{1,5})?([/?]" PATH_LETTER "{0,500})?(#" PATH_LETTER "{0,60})?"},
    {"uuid", 36, 36, HEX "{8}(-" HEX "{4}){3}-" HEX "{12}"},
    {"uuid4", 36, 36, HEX "{8}-" HEX "{4}-4" HEX "{3}-[89abAB]" HEX "{3}-" HEX "{12}"},
};
// clang-format on

const mlpc_string_format *mlpc_json_format(const char *name) {
    for (size_t index = 0; index < MLPC_COUNT(FORMATS); index++) {
        if (strcmp(name, FORMATS[index].name) == 0) {
            return &FORMATS[index];
        }
    }
    return NULL;
}
