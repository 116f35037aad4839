/* Charts as inline SVG. Colours are the page's classes c0 to c7, so they follow its theme. */
#ifndef MLPC_REPORT_CHART_H
#define MLPC_REPORT_CHART_H

#include "report/html.h"

typedef enum mlpc_scale {
    MLPC_SCALE_PERCENT,
    MLPC_SCALE_RATIO,
    MLPC_SCALE_LOG,
    MLPC_SCALE_BYTES,
    MLPC_SCALE_PLAIN, /* from 0 */
    MLPC_SCALE_WHOLE  /* likewise, with ticks at whole numbers */
} mlpc_scale;

typedef struct mlpc_chart_axis {
    const char *title;
    mlpc_scale scale;
} mlpc_chart_axis;

enum { MLPC_MAX_POINTS = 64, MLPC_MAX_SERIES = 24 };

typedef struct mlpc_point {
    double x;
    double y;
    char label[64];
} mlpc_point;

/* A series whose one point has an x of NaN is a level, drawn across the chart. */
typedef struct mlpc_series {
    char name[64];
    size_t colour;
    bool is_dashed;
    mlpc_point points[MLPC_MAX_POINTS];
    size_t count;
} mlpc_series;

typedef struct mlpc_chart {
    const char *title;
    mlpc_chart_axis x;
    mlpc_chart_axis y;
    mlpc_series series[MLPC_MAX_SERIES];
    size_t count;
} mlpc_chart;

mlpc_series *mlpc_chart_add(mlpc_chart *chart, const char *name, size_t colour, bool is_dashed);

/* A figure with its legend. Points that an axis cannot show are left out. */
void mlpc_chart_draw(const mlpc_chart *chart, mlpc_buffer *html);

#endif
