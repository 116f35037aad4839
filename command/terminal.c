#include "command/terminal.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/size.h"

enum { BAR_WIDTH = 16 };
static const double TERMINAL_SECONDS = 0.2;
static const double FIRST_LOG_SECONDS = 1;
static const double LOG_SECONDS = 15;

void mlpc_terminal_write(FILE *stream, const char *text, size_t size) {
    size_t written = 0;
    for (size_t done = 0; done < size;) {
        const mlpc_escape escape = mlpc_escape_first(text + done, size - done);
        if (strlen(escape.text) != escape.taken && text[done] != '\n' && text[done] != '\t') {
            (void)fwrite(text + written, 1, done - written, stream);
            fputs(escape.text, stream);
            written = done + escape.taken;
        }
        done += escape.taken;
    }
    if (written < size) {
        (void)fwrite(text + written, 1, size - written, stream);
    }
}

void mlpc_terminal_end_line(mlpc_terminal *terminal) {
    if (terminal->line_open) {
        fputc('\n', stderr);
        terminal->line_open = false;
    }
}

static void format_line(char *line, size_t size, const mlpc_terminal *terminal, const char *unit,
                        size_t done, size_t total, double elapsed) {
    char bar[BAR_WIDTH + 1] = "";
    for (size_t cell = 0; cell < BAR_WIDTH; cell++) {
        bar[cell] = (cell + 1) * total <= done * BAR_WIDTH ? '#' : '.';
    }
    const double rate = (double)(done - terminal->began_at) / elapsed;
    char amounts[128];
    if (strcmp(unit, "bytes") == 0) {
        snprintf(amounts, sizeof amounts, "%s/%s, %s/s", mlpc_size_format(done).text,
                 mlpc_size_format(total).text, mlpc_size_format((size_t)rate).text);
    } else {
        snprintf(amounts, sizeof amounts, "%zu/%zu %s, %.*f/s", done, total, unit,
                 rate < 10 ? 2 : 0, rate);
    }
    char time[48] = "";
    if (done == total || rate > 0) {
        const long seconds = (long)(done == total ? elapsed : (double)(total - done) / rate);
        snprintf(time, sizeof time, ", %ld:%02ld %s", seconds / 60, seconds % 60,
                 done == total ? "in all" : "left");
    }
    snprintf(line, size, "%s [%s] %s%s", terminal->task, bar, amounts, time);
}

static void update(void *context, const char *task, const char *unit, size_t done, size_t total) {
    mlpc_terminal *terminal = context;
    const double now = mlpc_seconds();
    if (strncmp(task, terminal->task, sizeof terminal->task - 1) != 0 ||
        done < terminal->began_at) {
        mlpc_terminal_end_line(terminal);
        *terminal = (mlpc_terminal){.began = now, .began_at = done, .shown = now};
        snprintf(terminal->task, sizeof terminal->task, "%s", task);
    }
    const bool interactive = isatty(STDERR_FILENO);
    const double log_pause = terminal->has_shown ? LOG_SECONDS : FIRST_LOG_SECONDS;
    const bool ended = done >= total;
    if (now - terminal->shown >= (interactive ? TERMINAL_SECONDS : log_pause) ||
        (ended && terminal->has_shown)) {
        char line[320];
        format_line(line, sizeof line, terminal, unit, done, total, now - terminal->began);
        struct winsize window = {0};
        if (interactive) {
            /* A line that wrapped could not be drawn over. */
            const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
            fputc('\r', stderr);
            mlpc_terminal_write(stderr, line,
                                strnlen(line, known ? window.ws_col - 1U : sizeof line));
        } else {
            mlpc_terminal_write(stderr, line, strlen(line));
        }
        fputs(interactive ? "\033[K" : "\n", stderr);
        terminal->shown = now;
        terminal->has_shown = true;
        terminal->line_open = interactive;
    }
    if (ended) {
        mlpc_terminal_end_line(terminal);
        terminal->task[0] = '\0';
    }
}

static void note(void *context, const char *message) {
    mlpc_terminal_end_line(context);
    fprintf(stderr, "mlp-cache: %s\n", message);
}

mlpc_progress mlpc_terminal_progress(mlpc_terminal *terminal) {
    return (mlpc_progress){update, note, terminal};
}
