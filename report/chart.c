#include "report/chart.h"

#include <math.h>

#include "base/files.h"
#include "base/size.h"

enum { WIDTH = 400, HEIGHT = 280, LEFT = 54, RIGHT = 384, TOP = 10, BOTTOM = 240, COLOURS = 8 };

mlpc_series *mlpc_chart_add(mlpc_chart *chart, const char *name, size_t colour, bool is_dashed) {
    mlpc_series *series = &chart->series[chart->count++];
    *series = (mlpc_series){.colour = colour, .is_dashed = is_dashed};
    snprintf(series->name, sizeof series->name, "%.63s", name);
    return series;
}

/* An axis in its own units: decades, doublings or plain values. */
typedef struct ruler {
    mlpc_scale scale;
    double low;
    double high;
    double step;
} ruler;

static double unit_of(mlpc_scale scale, double value) {
    return scale == MLPC_SCALE_LOG ? log10(value) : scale == MLPC_SCALE_BYTES ? log2(value) : value;
}

static ruler fit_ruler(const mlpc_chart *chart, bool is_x) {
    ruler result = {(is_x ? chart->x : chart->y).scale, INFINITY, -INFINITY, 1};
    for (const mlpc_series *series = chart->series; series < chart->series + chart->count;
         series++) {
        for (const mlpc_point *point = series->points; point < series->points + series->count;
             point++) {
            const double value = unit_of(result.scale, is_x ? point->x : point->y);
            result.low = isfinite(value) ? fmin(result.low, value) : result.low;
            result.high = isfinite(value) ? fmax(result.high, value) : result.high;
        }
    }
    if (result.scale == MLPC_SCALE_PERCENT || result.low > result.high) {
        return (ruler){result.scale, 0, 1, result.scale == MLPC_SCALE_PERCENT ? 0.2 : 1};
    }
    double unit = result.scale == MLPC_SCALE_RATIO ? 0.25 : 1;
    if (result.scale >= MLPC_SCALE_PLAIN) {
        result.low = 0;
        unit = fmax(pow(10, floor(log10(result.high / 4))),
                    result.scale == MLPC_SCALE_WHOLE ? 1 : 1e-9);
    }
    result.step = unit * fmax(ceil((result.high - result.low) / unit / (is_x ? 4 : 6)), 1);
    result.low = floor(result.low / result.step) * result.step;
    result.high = fmax(ceil(result.high / result.step) * result.step, result.low + result.step);
    return result;
}

static double place(ruler axis, double unit, double from, double to) {
    return from + (unit - axis.low) / (axis.high - axis.low) * (to - from);
}

static mlpc_path tick_text(mlpc_scale scale, double unit) {
    static const char *const sizes[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    const size_t size = mlpc_min((size_t)fmax(unit / 10, 0), MLPC_COUNT(sizes) - 1);
    switch (scale) {
    case MLPC_SCALE_PERCENT:
        return mlpc_path_format("%.0f%%", 100 * unit);
    case MLPC_SCALE_RATIO:
        return mlpc_path_format("%g×", unit);
    case MLPC_SCALE_LOG:
        return mlpc_path_format("%g", pow(10, unit));
    case MLPC_SCALE_PLAIN:
    case MLPC_SCALE_WHOLE:
        return mlpc_path_format("%g", unit);
    default:
        return mlpc_path_format("%g %s", exp2(unit - 10 * (double)size), sizes[size]);
    }
}

static void draw_axes(const mlpc_chart *chart, ruler x, ruler y, mlpc_buffer *html) {
    for (long tick = 0; tick <= lround((x.high - x.low) / x.step); tick++) {
        const double unit = x.low + (double)tick * x.step;
        const double at = place(x, unit, LEFT, RIGHT);
        mlpc_buffer_format(
            html,
            "<path class=rule d='M%.1f %dV%d'/><text x=%.1f y=%d text-anchor=middle>%s</text>", at,
            TOP, BOTTOM, at, BOTTOM + 15,

            tick_text(x.scale, unit).text);
    }
    for (long tick = 0; tick <= lround((y.high - y.low) / y.step); tick++) {
        const double unit = y.low + (double)tick * y.step;
        const double at = place(y, unit, BOTTOM, TOP);
        mlpc_buffer_format(
            html, "<path class=rule d='M%d %.1fH%d'/><text x=%d y=%.1f text-anchor=end>%s</text>",
            LEFT, at, RIGHT, LEFT - 5, at + 4, tick_text(y.scale, unit).text);
    }
    mlpc_buffer_format(
        html,
        "<text x=%d y=%d text-anchor=middle>%s</text>"
        "<text transform='translate(10 %d) rotate(-90)' text-anchor=middle>%s</text>",
        (LEFT + RIGHT) / 2, HEIGHT - 6, chart->x.title, (TOP + BOTTOM) / 2, chart->y.title);
}

static void draw_series(const mlpc_series *series, ruler x, ruler y, mlpc_buffer *html) {
    mlpc_buffer_format(html, "<g class='c%zu%s'>", series->colour % COLOURS,
                       series->is_dashed ? " dashed" : "");
    double last_x = NAN;
    double last_y = NAN;
    for (const mlpc_point *point = series->points; point < series->points + series->count;
         point++) {
        const double across = place(x, unit_of(x.scale, point->x), LEFT, RIGHT);
        const double up = place(y, unit_of(y.scale, point->y), BOTTOM, TOP);
        if (isnan(point->x) && isfinite(up) && series->count == 1) {
            mlpc_buffer_format(html, "<path d='M%d %.1fH%d'/>", LEFT, up, RIGHT);
        }
        if (!isfinite(across) || !isfinite(up)) {
            continue;
        }
        if (!isnan(last_x)) {
            mlpc_buffer_format(html, "<path d='M%.1f %.1fL%.1f %.1f'/>", last_x, last_y, across,
                               up);
        }
        mlpc_buffer_format(html, "<circle cx=%.1f cy=%.1f r=%s><title>%s</title></circle>", across,
                           up, series->is_dashed ? "2.5" : "4", point->label);
        last_x = across;
        last_y = up;
    }
    mlpc_buffer_format(html, "</g>");
}

void mlpc_chart_draw(const mlpc_chart *chart, mlpc_buffer *html) {
    const ruler x = fit_ruler(chart, true);
    const ruler y = fit_ruler(chart, false);
    mlpc_buffer_format(
        html,
        "<figure><figcaption>%s</figcaption><svg viewBox='0 0 %d %d' role=img aria-label=\"%s\">",
        chart->title, WIDTH, HEIGHT, chart->title);
    draw_axes(chart, x, y, html);
    for (size_t index = 0; index < chart->count; index++) {
        draw_series(&chart->series[index], x, y, html);
    }
    mlpc_buffer_format(html, "</svg><ul class=legend>");
    for (const mlpc_series *series = chart->series; series < chart->series + chart->count;
         series++) {
        mlpc_buffer_format(html, "<li><i class='c%zu%s'></i>%s</li>", series->colour % COLOURS,
                           series->is_dashed ? " dashed" : "", series->name);
    }
    mlpc_buffer_format(html, "</ul></figure>\n");
}
