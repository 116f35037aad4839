/* What a command found, for people and for scripts. */
#ifndef MLPC_FORMATS_REPORT_H
#define MLPC_FORMATS_REPORT_H

#include "base/buffer.h"
#include "formats/json.h"

/* A result, told both ways. The frame prints the one that was asked for. */
typedef struct mlpc_report {
    cJSON *json;
    mlpc_buffer *text; /* NULL for JSON alone, where a function only formats into it */
} mlpc_report;

typedef struct mlpc_figure_text {
    char text[32];
} mlpc_figure_text;

/* Such as "48.2%"; "not measured" for NaN. */
mlpc_figure_text mlpc_percent(double fraction);

/* A space and a word, quoted for a POSIX shell and never mistaken for a flag. */
void mlpc_put_shell_word(mlpc_buffer *text, const char *word);

#endif
