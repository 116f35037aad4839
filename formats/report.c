#include "formats/report.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

mlpc_figure_text mlpc_percent(double fraction) {
    mlpc_figure_text result = {"not measured"};
    if (!isnan(fraction)) {
        snprintf(result.text, sizeof result.text, "%.1f%%", 100 * fraction);
    }
    return result;
}

void mlpc_put_shell_word(mlpc_buffer *text, const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-";
    const char *quote = word[strspn(word, plain)] == '\0' ? "" : "'";
    mlpc_buffer_format(text, " %s%s", quote, word[0] == '-' ? "./" : "");
    for (; *word != '\0'; word++) {
        mlpc_buffer_append(text, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    }
    mlpc_buffer_format(text, "%s", quote);
}
