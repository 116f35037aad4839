/* Pages with no script and nothing to fetch. */
#ifndef MLPC_REPORT_HTML_H
#define MLPC_REPORT_HTML_H

#include "base/buffer.h"

/* All up to the heading. `title` is not escaped. */
void mlpc_html_begin(mlpc_buffer *html, const char *title);

/* Appends text, so that it stays text in an element or an attribute. */
void mlpc_html_text(mlpc_buffer *html, const char *text);

#endif
